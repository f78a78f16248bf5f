#include "ckpt/program/card_holders.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <map>

namespace davit::ckpt::program {
namespace {

constexpr Duration kHoldSlice = 1s;

void add_record(const tracker::Message& record, Holder& holder) {
  using enum tracker::Kind;
  if (record.kind == file) holder.files.push_back({.fd = record.fd});
  if (holder.files.empty()) return;
  CardFile& last = holder.files.back();
  const auto flags = static_cast<std::uint32_t>(record.flags);
  if (record.kind == buffer)
    last.buffers.push_back({record.handle, flags, record.size, record.address});
  if (record.kind == mapping)
    last.mappings.push_back({.address = record.address, .handle = record.handle});
  if (record.kind == context || record.kind == unit || record.kind == plain_unit) {
    last.contexts.push_back({record.kind, record.handle, static_cast<std::uint32_t>(record.address),
                             flags, std::string(record.text.data(), 64)});
  }
}

Result<Kernels> receive_records(const TrackerLink& link, Holder& holder) {
  while (true) {
    const auto answer = link.receive(now() + 5 * kHoldSlice);
    if (!answer && answer.error().kind == ErrorKind::timeout) return Kernels::running;
    if (!answer) return fail(answer.error());
    const tracker::Message& message = answer->message;
    if (message.kind == tracker::Kind::done) return Kernels::idle;
    if (message.kind == tracker::Kind::busy) {
      return message.flags != 0 ? Kernels::running_and_awaited : Kernels::running;
    }
    add_record(message, holder);
  }
}

// The tracker does not see munmap, so the kernel's list says which mappings there still are.
Result<> complete_mappings(Holder& holder) {
  std::map<std::uint64_t, MemoryArea> areas;
  for (MemoryArea& area : TRY(mapped_files(holder.pid))) {
    if (area.path.starts_with("/dev/dri/")) areas[area.start] = std::move(area);
  }
  for (CardFile& file : holder.files) {
    for (Mapping& mapping : file.mappings) {
      const auto area = areas.extract(mapping.address);
      if (!area) continue;
      mapping.size = area.mapped().size;
      mapping.protection = PROT_READ | (contains(area.mapped().permissions, 'w') ? PROT_WRITE : 0);
    }
    std::erase_if(file.mappings, [](const Mapping& mapping) { return mapping.size == 0; });
  }
  if (areas.empty()) return {};
  return fail("process {} has mapped a card's registers, or a buffer that it has freed",
              holder.pid);
}

}  // namespace

std::uint64_t CardHolders::buffer_bytes() {
  std::uint64_t bytes = 0;
  for (TrackerLink& link : links_.all()) {
    // A process may be stopped.
    const auto answer = link.send({.kind = tracker::Kind::measure}).and_then([&] {
      return link.receive(now() + 200ms);
    });
    if (answer) bytes += answer->message.size;
  }
  return bytes;
}

Result<Kernels> CardHolders::hold() {
  holders_.clear();
  std::list<TrackerLink>& links = links_.all();
  for (TrackerLink& link : links) {
    std::ignore = link.send({.kind = tracker::Kind::hold, .size = kHoldSlice.count()});
  }
  Kernels all = Kernels::idle;
  for (const TrackerLink& link : links) {
    Holder holder{link.pid(), link.thread()};
    const Result<Kernels> own = receive_records(link, holder);
    if (link.has_hung_up()) continue;
    all = std::max(all, TRY(own));
    holders_.push_back(std::move(holder));
  }
  return all;
}

void CardHolders::release() {
  for (const Holder& holder : holders_) {
    // It connects again only once it runs.
    if (path_exists(proc_folder(holder.thread))) std::ignore = links_.to(holder.pid);
  }
  for (TrackerLink& link : links_.all()) std::ignore = link.send({.kind = tracker::Kind::release});
}

Result<> CardHolders::with_trackers(const std::function<Result<>()>& work) {
  std::list<LoneThread> awake;
  std::vector<TrackerLink*> links;
  const auto wake_all = [&]() -> Result<> {
    for (const Holder& holder : holders_) {
      awake.push_back(TRY(LoneThread::wake(holder.pid, holder.thread)));
      links.push_back(TRY(links_.to(holder.pid)));
    }
    for (auto& [pid, shared] : parked_) shared.owner = TRY(links_.to(pid));
    return {};
  };
  Result<> outcome = wake_all().and_then(work);
  for (TrackerLink* link : links) std::ignore = link->send({.kind = tracker::Kind::stop});
  for (const LoneThread& thread : awake) {
    if (Result<> stopped = thread.await_stop(); outcome) outcome = std::move(stopped);
  }
  return outcome;
}

Result<> CardHolders::park(Holder& holder, TrackerLink& link) {
  TRY(complete_mappings(holder));
  for (CardFile& file : holder.files) {
    Fd given = TRY(link.ask({.kind = tracker::Kind::give, .fd = file.fd})).attachment;
    parked_.emplace_back(holder.pid, SharedFile{&file, &link, std::move(given)});
    for (const Mapping& mapping : file.mappings) {
      TRY(link.ask(
          {.kind = tracker::Kind::unmap, .address = mapping.address, .size = mapping.size}));
    }
    file.card = TRY(cards_.card_behind(parked_.back().second.file));
  }
  return {};
}

Result<> CardHolders::park() {
  // One may have ended between the hold and the stop.
  std::erase_if(holders_,
                [](const Holder& holder) { return !path_exists(proc_folder(holder.thread)); });
  return with_trackers([this]() -> Result<> {
    for (Holder& holder : holders_) TRY(park(holder, *TRY(links_.to(holder.pid))));
    return {};
  });
}

Result<> CardHolders::save(Spool& buffers) {
  for (const auto& [pid, shared] : parked_) TRY(save_buffers(shared, buffers));
  return {};
}

Result<> CardHolders::unpark() {
  if (parked_.empty()) return {};
  Result<> returned = with_trackers([this]() -> Result<> {
    for (const auto& [pid, shared] : parked_) {
      TRY(shared.owner->ask({.kind = tracker::Kind::take, .fd = shared.record->fd}, shared.file));
      TRY(map_buffers(shared));
    }
    return {};
  });
  parked_.clear();
  return returned;
}

Result<> CardHolders::rebuild_files(const Path& checkpoint) {
  std::list<SharedFile> files;
  std::map<std::size_t, std::vector<const SharedFile*>> by_card;
  for (Holder& holder : holders_) {
    TrackerLink* link = TRY(links_.to(holder.pid));
    for (CardFile& file : holder.files) {
      if (file.card >= cards_.size()) return fail("it names a card that it did not have");
      tracker::Message request{.kind = tracker::Kind::open, .fd = file.fd};
      cards_.device(file.card).native().copy(request.text.data(), request.text.size() - 1);
      files.push_back(
          {&file, link, TRY(about("cannot open a card", link->ask(request))).attachment});
      by_card[file.card].push_back(&files.back());
      TRY(make_contexts(files.back(), cards_.image(file.card)));
    }
  }
  if (files.empty()) return {};
  for (const auto& [card, open] : by_card) TRY(make_buffers(open, cards_.device(card)));
  const Fd saved = TRY(open_file(checkpoint / kBuffersName, O_RDONLY));
  for (const SharedFile& shared : files) {
    TRY(load_buffers(shared, saved));
    TRY(map_buffers(shared));
  }
  return {};
}

Result<> CardHolders::rebuild(std::vector<Holder> holders, const Path& checkpoint) {
  holders_ = std::move(holders);
  return with_trackers([&] { return rebuild_files(checkpoint); });
}

}  // namespace davit::ckpt::program
