// No change would get past the checksum of a checkpoint's records, so the inputs are their
// contents, and get one here.

#include "ckpt/config/settings.h"
#include "ckpt/store/kvtree.h"
#include "ckpt/store/prefix.h"
#include "ckpt/worker/protocol.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

constexpr ckpt::DatasetKey kDataset{4, 7};

Strings scr_seeds() {
  return {
      "\xEF\xBB\xBFSCR_COPY_TYPE=FILE # levels\r\nSCR_FLUSH = 5\rSCR_PREFIX=\"${HOME} $X\"\n"
      "SCR_CHECKPOINT_OVERHEAD=2.5\nGROUPS=n1 POWER=psu1\nSTORE=fast GROUP=NODE COUNT=2\n"
      "CKPT=0 INTERVAL=1 STORE=fast TYPE=XOR SET_SIZE=8\nCKPT=1 INTERVAL=4 TYPE=RS OUTPUT=1\n",
      "CACHEDESC=0 BASE='a b' SIZE=2\nCKPTDESC=0 TYPE=PARTNER\nSCR_DEBUG=\nSCR_FLUSHH=1"};
}

bool run_scr(const std::string& input) {
  const ckpt::Environment environment{{"HOME", "home"}};
  const auto text = read_text_file(put("scr.conf", confined(input)));
  if (!accepted(text)) return false;
  const auto config = ckpt::make_config({.user_text = *text}, {}, environment);
  if (ckpt::Config::is_query(input)) accepted(config.value_or(ckpt::Config()).query(input));
  if (!accepted(config)) return false;
  const auto settings = ckpt::make_settings(*config, environment, {}, scratch_path("job"));
  if (!accepted(settings)) return false;
  const int store = settings->levels.at(settings->level_for({.number = 6})).store;
  require(store < std::ssize(settings->stores), "each checkpoint has a store");
  return true;
}

ckpt::Part small_part() {
  return {0, {{"file", 4, 0644, 1}}, {{"shared", 1}}, {ckpt::checksum("data")}};
}

Strings record_seeds() {
  const ckpt::Record written{{kDataset, "step", 1, false, ckpt::Form::kept, 2}, small_part()};
  ckpt::Record guarded = written;
  guarded.set = {ckpt::Scheme::partner, 1, {0, 1}, {4, 4}};
  guarded.parity_sums = {{ckpt::checksum("data")}};
  guarded.copies = {small_part()};
  return {pack(written), pack(guarded)};
}

bool run_record(const std::string& input) {
  const ckpt::DatasetFolder folder(scratch_path("cache"), kDataset);
  static const Path data = put(folder.files() / "file", "data");
  static const Path parity = put(folder.parity_path(0, 0), "data");
  put(folder.path() / "part.0.record", ckpt::wrap(ckpt::Record::kTag, input));
  auto record = folder.read_record(0);
  if (!accepted(record)) return false;
  const bool whole = accepted(folder.verify_data(record->part));
  return accepted(folder.verify_parity(*record)) && whole;
}

Strings prefix_seeds() {
  Strings seeds;
  for (const ckpt::Form form : {ckpt::Form::kept, ckpt::Form::packed}) {
    seeds.push_back(pack(ckpt::Summary{{kDataset, "step", 1, false, form, 1}, 1, 4}) + kBetween +
                    pack(ckpt::StoredPart{kDataset, small_part()}));
  }
  return seeds;
}

bool run_prefix(const std::string& input) {
  const ckpt::Prefix prefix(scratch_path("prefix"));
  const ckpt::DatasetFolder folder = prefix.folder(kDataset);
  static const Path data = put(folder.files() / "file", "data");
  static const Path container = put(prefix.container(kDataset, 0), "data");
  const auto [head, part] = halves(input);
  put(folder.path() / "summary", ckpt::wrap(ckpt::Summary::kTag, head));
  put(folder.path() / "parts", input);
  accepted(prefix.read_part(kDataset, 0));

  const std::string wrapped = ckpt::wrap(ckpt::StoredPart::kTag, part);
  put(folder.path() / "parts", wrapped + ckpt::pack(0) + ckpt::pack(wrapped.size()));
  const auto summary = prefix.summary(kDataset);
  const auto stored = prefix.read_part(kDataset, 0);
  return accepted(summary) && accepted(stored) &&
         accepted(prefix.verify(summary->dataset, *stored));
}

Strings kvtree_seeds() {
  using std::string_literals::operator""s;
  return {
      "\x95\x1f\xc3\xf5\0\1\0\1\0\0\0\0\0\0\0\x25\0\0\0\0\0\0\0\1ID\0\0\0\0\1"
      "7\0\0\0\0\0"s};
}

bool run_kvtree(const std::string& input) { return accepted(ckpt::parse_kvtree(input)); }

Strings frame_seeds() {
  const ckpt::Cached cached{{kDataset, "step"}};
  return {
      pack(ckpt::WorkerSetup{0, {{"n1", 7000}}, "key", {"prefix", 1, {{"cache"}}, {{}}}, {"1:2"}}),
      pack(ckpt::Task{cached, true, true, {cached}}), pack(ckpt::Report{"", false, 1, {"slow"}})};
}

template <class Message>
bool unpacks(const std::string& input) {
  accepted(ckpt::from_bytes<Message>(input));
  const auto message = ckpt::unpack<Message>(input);
  if (!accepted(message)) return false;
  const std::string packed = pack(*message);
  require(pack(must(ckpt::unpack<Message>(packed))) == packed, "a message reads as written");
  return true;
}

bool run_frame(const std::string& input) {
  const bool setup = unpacks<ckpt::WorkerSetup>(input);
  const bool task = unpacks<ckpt::Task>(input);
  return unpacks<ckpt::Report>(input) || setup || task;
}

}  // namespace

Targets ckpt_targets() {
  return {{"scr_conf", scr_seeds, run_scr},
          {"scr_index", kvtree_seeds, run_kvtree},
          {"ckpt_record", record_seeds, run_record},
          {"ckpt_prefix", prefix_seeds, run_prefix},
          {"ckpt_worker", frame_seeds, run_frame}};
}

}  // namespace davit::fuzz
