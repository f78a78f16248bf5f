#include "ckpt/program/tracker/open_cards.h"

#include <sys/eventfd.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <string_view>

#include "ckpt/program/xocl.h"

namespace davit::ckpt::tracker {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

// A hold waits for threads to come out of poll. Waking them would cost each kernel run a
// descriptor.
constexpr int kLongestPollMs = 20;

// XRT asks for a buffer's offset, and maps it next.
thread_local xocl::MapBuffer last_offset{};

template <class Argument>
Argument& as(void* argument) {
  return *static_cast<Argument*>(argument);
}

// Each of these has the context's number first.
bool names_a_context(unsigned long request) {
  return request == xocl::kOpenUnit || request == xocl::kCloseUnit ||
         request == xocl::kDestroyContext;
}

Message with_text(Message message, std::string_view text) {
  text.copy(message.text.data(), message.text.size() - 1);
  return message;
}

// What the driver changes in a call's argument: a buffer's flags, and the colon in a unit's name.
Message as_asked(unsigned long request, void* argument) {
  if (request == xocl::kCreateBuffer) return {.flags = as<xocl::CreateBuffer>(argument).flags};
  if (request == xocl::kWrapMemory) return {.flags = as<xocl::WrapMemory>(argument).buffer.flags};
  if (request != xocl::kOpenUnit) return {};
  const auto& name = as<xocl::OpenUnit>(argument).name;
  return with_text({}, {name.data(), name.size()});
}

void remove_unit(std::vector<Message>& units, Kind kind, std::uint32_t context,
                 std::uint32_t unit) {
  const auto found = std::ranges::find_if(units, [&](const Message& one) {
    return one.kind == kind && one.handle == context && one.address == unit;
  });
  if (found != units.end()) units.erase(found);
}

}  // namespace

OpenCards::OpenCards() : placeholder_(::eventfd(0, EFD_CLOEXEC)) {}

void OpenCards::await_release(MutexLock& lock) {
  keeps_waiting_ = true;
  changed_.wait(lock, [this]() DAVIT_REQUIRES(mutex_) { return !held_; });
}

void OpenCards::enter(MutexLock& lock) {
  if (held_) await_release(lock);
  ++calls_;
}

void OpenCards::add(int fd) {
  MutexLock lock(mutex_);
  enter(lock);
  files_.try_emplace(fd);
  --calls_;
}

int OpenCards::close(int fd) {
  MutexLock lock(mutex_);
  enter(lock);
  files_.erase(fd);
  std::erase_if(mappings_, [&](const auto& entry) { return entry.second.fd == fd; });
  --calls_;
  return next_close(fd);
}

// Before the call, since the driver may give a closed buffer's handle to another thread at once.
void OpenCards::forget_before(File& file, unsigned long request, void* argument) {
  if (request != xocl::kCloseBuffer) return;
  const auto buffer = file.buffers.extract(as<xocl::CloseBuffer>(argument).handle);
  const auto mapping = mappings_.find(buffer ? buffer.mapped().mapped_at : nullptr);
  if (mapping != mappings_.end() && mapping->second.handle == buffer.key() &&
      mapping->second.fd == buffer.mapped().record.fd) {
    mappings_.erase(mapping);
  }
}

void OpenCards::note_after(File& file, unsigned long request, void* argument,
                           const Message& asked) {
  const auto add_buffer = [&](const xocl::CreateBuffer& made, std::uint64_t address) {
    file.buffers[made.handle] = {{.kind = Kind::buffer,
                                  .handle = made.handle,
                                  .flags = asked.flags,
                                  .address = address,
                                  .size = made.size}};
    if ((asked.flags & xocl::kPeerToPeer) != 0) file.obstacle = "has made a peer-to-peer buffer";
  };
  switch (request) {
    case xocl::kCreateBuffer:
      return add_buffer(as<xocl::CreateBuffer>(argument), 0);
    case xocl::kWrapMemory:
      return add_buffer(as<xocl::WrapMemory>(argument).buffer,
                        as<xocl::WrapMemory>(argument).address);
    case xocl::kMapBuffer:
      last_offset = as<xocl::MapBuffer>(argument);
      return;
    case xocl::kCreateContext: {
      std::uint32_t& context = as<xocl::CreateContext>(argument).context;
      file.contexts[file.next_context] = context;
      context = file.next_context++;
      return;
    }
    case xocl::kDestroyContext:
      file.contexts.erase(as<std::uint32_t>(argument));
      std::erase_if(file.units, [&](const Message& unit) {
        return unit.kind == Kind::unit && unit.handle == as<std::uint32_t>(argument);
      });
      return;
    case xocl::kOpenUnit: {
      const auto& opened = as<xocl::OpenUnit>(argument);
      return file.units.push_back({.kind = Kind::unit,
                                   .handle = opened.context,
                                   .flags = opened.flags,
                                   .address = opened.unit,
                                   .text = asked.text});
    }
    case xocl::kCloseUnit:
      return remove_unit(file.units, Kind::unit, as<xocl::CloseUnit>(argument).context,
                         as<xocl::CloseUnit>(argument).unit);
    case xocl::kPlainUnit: {
      const auto& [action, uuid, unit, mode, unused] = as<xocl::PlainUnit>(argument);
      if (action == xocl::PlainUnit::close)
        return remove_unit(file.units, Kind::plain_unit, 0, unit);
      if (action != xocl::PlainUnit::open) file.obstacle = "uses a kernel's interrupt";
      return file.units.push_back(with_text(
          {.kind = Kind::plain_unit, .flags = mode, .address = unit}, {uuid.data(), uuid.size()}));
    }
    case xocl::kWriteCard:
      file.obstacle = "has written to the card's memory outside its buffers";
      return;
    case xocl::kCloseBuffer:
    case xocl::kCopyBuffer:
    case xocl::kDescribeBuffer:
    case xocl::kDescribeCard:
    case xocl::kLoad:
    case xocl::kReadBuffer:
    case xocl::kReadCard:
    case xocl::kSyncBuffer:
    case xocl::kVersion:
    case xocl::kWriteBuffer:
      return;
    default:
      file.obstacle =
          "has shared a buffer, reset the card, set its clocks or made another call that cannot be "
          "repeated";
  }
}

// This and poll are all that a kernel run costs. The run counts as in flight from before the call,
// so a hold waits for it, and the lock is needed only once.
int OpenCards::run(int fd, unsigned long request, void* argument) {
  auto& context = as<std::uint32_t>(argument);
  const std::uint32_t asked = context;
  MutexLock lock(mutex_);
  if (held_) await_release(lock);
  File& file = files_[fd];
  ++file.in_flight;
  const auto known = file.contexts.find(asked);
  if (request == xocl::kRunInContext && known != file.contexts.end()) context = known->second;
  lock.unlock();

  const int result = next_ioctl(fd, request, argument);
  context = asked;
  if (result == 0) return 0;
  const int error = errno;
  lock.lock();
  // The driver reports the end of some of those too, so the count is lost.
  files_[fd].obstacle = "has had a kernel run refused";
  errno = error;
  return result;
}

int OpenCards::ioctl(int fd, unsigned long request, void* argument) {
  if (request == xocl::kRun || request == xocl::kRunInContext) return run(fd, request, argument);
  MutexLock lock(mutex_);
  enter(lock);
  File& file = files_[fd];
  const bool renumbers =
      names_a_context(request) && file.contexts.contains(as<std::uint32_t>(argument));
  const std::uint32_t context = renumbers ? as<std::uint32_t>(argument) : 0;
  if (renumbers) as<std::uint32_t>(argument) = file.contexts[context];
  const Message asked = as_asked(request, argument);
  forget_before(file, request, argument);

  lock.unlock();
  const int result = next_ioctl(fd, request, argument);
  const int error = errno;
  lock.lock();

  if (renumbers) as<std::uint32_t>(argument) = context;
  if (const auto open = files_.find(fd); result == 0 && open != files_.end()) {
    note_after(open->second, request, argument, asked);
  }
  --calls_;
  errno = error;
  return result;
}

void* OpenCards::mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset) {
  MutexLock lock(mutex_);
  enter(lock);
  File& file = files_[fd];
  xocl::MapBuffer wanted = last_offset;
  const auto buffer = file.buffers.find(wanted.handle);
  const bool is_buffer =
      buffer != file.buffers.end() && wanted.offset == static_cast<std::uint64_t>(offset);
  // The program may have moved since it asked.
  if (is_buffer && next_ioctl(fd, xocl::kMapBuffer, &wanted) == 0)
    offset = static_cast<off_t>(wanted.offset);
  void* mapped = next_mmap(address, size, protection, flags, fd, offset);
  const int error = errno;
  if (mapped != MAP_FAILED && is_buffer) {
    buffer->second.mapped_at = mapped;
    buffer->second.record.fd = fd;
    mappings_[mapped] = {.kind = Kind::mapping,
                         .fd = fd,
                         .handle = wanted.handle,
                         .address = reinterpret_cast<std::uintptr_t>(mapped)};
  } else if (mapped != MAP_FAILED) {
    file.obstacle =
        "drives a kernel through its registers, so that nobody can tell when it is idle";
  }
  --calls_;
  errno = error;
  return mapped;
}

int OpenCards::poll(pollfd& watched, int timeout_ms) {
  MutexLock lock(mutex_);
  for (int left = timeout_ms;;) {
    const int slice = left < 0 ? kLongestPollMs : std::min(left, kLongestPollMs);
    File& file = files_[watched.fd];
    watched.revents = 0;
    if (file.unreported > 0) {
      --file.unreported;
      watched.revents = POLLIN;
      return 1;
    }
    if (held_) {
      const auto is_served = [&]() DAVIT_REQUIRES(mutex_) {
        return !held_ || files_[watched.fd].unreported > 0;
      };
      if (changed_.wait_until(lock, steady_clock::now() + slice * 1ms, is_served)) continue;
    } else {
      ++calls_;
      lock.unlock();
      const int ready = next_poll(&watched, 1, slice);
      lock.lock();
      --calls_;
      if (ready > 0 && (watched.revents & POLLIN) != 0) --files_[watched.fd].in_flight;
      if (ready != 0) return ready;
    }
    if (left == slice) return 0;
    if (left > 0) left -= slice;
  }
}

bool OpenCards::is_settled() {
  if (calls_ > 0) return false;
  bool settled = true;
  for (auto& [fd, file] : files_) {
    for (pollfd ended{fd, POLLIN, 0};
         next_poll(&ended, 1, 0) > 0 && (ended.revents & POLLIN) != 0;) {
      --file.in_flight;
      ++file.unreported;
      changed_.notify_all();
    }
    settled = settled && file.in_flight <= 0;
  }
  return settled;
}

std::vector<Message> OpenCards::records() const {
  std::vector<Message> all;
  for (const auto& [fd, file] : files_) {
    all.push_back({.kind = Kind::file, .fd = fd});
    for (const auto& [context, in_driver] : file.contexts)
      all.push_back({.kind = Kind::context, .handle = context});
    all.insert(all.end(), file.units.begin(), file.units.end());
    for (const auto& [handle, buffer] : file.buffers) all.push_back(buffer.record);
    for (const auto& [address, mapping] : mappings_) {
      if (mapping.fd == fd) all.push_back(mapping);
    }
  }
  return all;
}

void OpenCards::hold(std::chrono::milliseconds patience,
                     const std::function<void(Message)>& report) {
  MutexLock lock(mutex_);
  held_ = true;
  for (const auto deadline = steady_clock::now() + patience;;) {
    for (const auto& [fd, file] : files_) {
      if (file.obstacle != nullptr) return report(with_text({.kind = Kind::failed}, file.obstacle));
    }
    if (is_settled()) break;
    if (steady_clock::now() > deadline)
      return report({.kind = Kind::busy, .flags = keeps_waiting_ ? 1U : 0U});
    changed_.wait_until(lock, steady_clock::now() + 1ms, [] { return false; });
  }
  for (const Message& record : records()) report(record);
  report({.kind = Kind::done});
}

void OpenCards::release() {
  const MutexLock lock(mutex_);
  held_ = keeps_waiting_ = false;
  changed_.notify_all();
}

std::uint64_t OpenCards::buffer_bytes() {
  const MutexLock lock(mutex_);
  std::uint64_t pages = 0;
  for (const auto& [fd, file] : files_) {
    for (const auto& [handle, buffer] : file.buffers)
      pages += (buffer.record.size + xocl::kPage - 1) / xocl::kPage;
  }
  return pages * xocl::kPage;
}

void OpenCards::renumber(int fd, std::uint32_t context, std::uint32_t in_driver) {
  files_.at(fd).contexts.at(context) = in_driver;
}

}  // namespace davit::ckpt::tracker
