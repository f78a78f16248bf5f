#include "ckpt/program/checkpoints.h"

#include "common/clock.h"

namespace davit::ckpt::program {

bool Checkpoints::any() const {
  return std::ranges::any_of(prefix_.keys(), [&](DatasetKey key) {
    const auto summary = prefix_.summary(key);
    return summary || summary.error().kind != ErrorKind::not_found;
  });
}

Result<Dataset> Checkpoints::begin(const std::string& name) const {
  const std::vector<DatasetKey> keys = prefix_.keys();
  const std::uint64_t id = keys.empty() ? 1 : keys.front().id + 1;
  Dataset dataset{.key = {id, random_token()},
                  .name = name,
                  .number = id,
                  .form = Form::kept,
                  .ranks = 1,
                  .created_ms = unix_ms(wall_now())};
  TRY(make_user_folder(files(dataset)));
  return dataset;
}

Result<> Checkpoints::commit(const Dataset& dataset) const {
  Part part;
  for (const Path& file : list_folder(files(dataset))) {
    start_writeback(file);
    part.files.push_back(TRY(describe_file(file, file.filename())));
  }
  TRY(prefix_.folder(dataset.key).verify_data(part));
  for (const File& file : part.files) TRY(sync_file(files(dataset) / file.name));
  TRY(sync_file(files(dataset)));
  TRY(prefix_.commit(dataset, [&](int) { return StoredPart{dataset.key, part}; }));
  TRY(sync_file(prefix_.own()));
  prefix_.finish(dataset.key);
  prefix_.prune(dataset.key, 2);
  return {};
}

Result<std::optional<Dataset>> Checkpoints::newest_good(Strings& damage) const {
  for (const DatasetKey key : prefix_.keys()) {
    const auto summary = prefix_.summary(key);
    if (!summary && summary.error().kind == ErrorKind::not_found) continue;
    const Result<> verified = summary.and_then([&](const Summary& found) -> Result<> {
      return prefix_.verify(found.dataset, TRY(prefix_.read_part(key, 0)));
    });
    if (verified) return summary->dataset;
    if (verified.error().kind != ErrorKind::invalid) return fail(verified.error());
    damage.push_back(fmt::format("checkpoint {} is damaged, and is passed over: {}", key.id,
                                 verified.error().message));
  }
  return std::nullopt;
}

void Checkpoints::remove_after(DatasetKey key) const {
  for (const DatasetKey other : prefix_.keys()) {
    if (other > key) prefix_.drop(other);
  }
}

}  // namespace davit::ckpt::program
