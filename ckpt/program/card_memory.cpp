#include "ckpt/program/card_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <map>
#include <set>

#include "ckpt/program/file_parts.h"
#include "ckpt/program/xocl.h"

namespace davit::ckpt::program {
namespace {

using tracker::Kind;

// Large enough for the DMA engine's full rate, and no burden on the job's memory limit.
constexpr std::uint64_t kTransferBytes = 4 << 20;

template <class Argument>
Result<Argument> call_driver(const Fd& file, unsigned long request, Argument argument,
                             std::string_view what) {
  if (::ioctl(file.get(), request, &argument) != 0)
    return fail_errno("the card's driver cannot {}", what);
  return argument;
}

Result<std::uint64_t> address_of(const Fd& file, std::uint32_t handle) {
  return TRY(call_driver(file, xocl::kDescribeBuffer, xocl::DescribeBuffer{handle},
                         "find a buffer"))
      .card_address;
}

Result<std::uint64_t> offset_of(const Fd& file, std::uint32_t handle) {
  return TRY(call_driver(file, xocl::kMapBuffer, xocl::MapBuffer{handle}, "map a buffer")).offset;
}

Result<std::uint32_t> create_buffer(const Fd& file, std::uint64_t size, std::uint32_t flags) {
  return TRY(call_driver(file, xocl::kCreateBuffer, xocl::CreateBuffer{size, 0, flags},
                         "make a buffer"))
      .handle;
}

void close_buffer(const Fd& file, std::uint32_t handle) {
  std::ignore = call_driver(file, xocl::kCloseBuffer, xocl::CloseBuffer{handle}, "");
}

bool has_card_side(const Buffer& buffer) {
  return (buffer.flags & (xocl::kCommand | xocl::kHostOnly)) == 0;
}
// CRIU saves a host side that is the program's own memory.
bool has_host_side_in_driver(const Buffer& buffer) {
  return buffer.user_address == 0 && (buffer.flags & xocl::kCardOnly) == 0;
}

template <class Use>
Result<> with_mapped(const Fd& file, std::uint64_t offset, std::uint64_t size, int protection,
                     const Use& use) {
  void* bytes =
      ::mmap(nullptr, size, protection, MAP_SHARED, file.get(), static_cast<off_t>(offset));
  if (bytes == MAP_FAILED) return fail_errno("cannot map a buffer or an image");
  Result<> used = use(std::span(static_cast<char*>(bytes), size));
  ::munmap(bytes, size);
  return used;
}

template <class Use>
Result<> with_host_side(const Fd& file, const Buffer& buffer, const Use& use) {
  if (!has_host_side_in_driver(buffer)) return {};
  return with_mapped(file, TRY(offset_of(file, buffer.handle)), buffer.size, PROT_READ | PROT_WRITE,
                     use);
}

// `move` gets each piece's address on the card, and its size.
template <class Move>
Result<> for_each_transfer(const Buffer& buffer, const Move& move) {
  if (!has_card_side(buffer)) return {};
  for (std::uint64_t done = 0; done < buffer.size; done += kTransferBytes) {
    TRY(move(buffer.card_address + done, std::min(buffer.size - done, kTransferBytes)));
  }
  return {};
}

Result<> transfer(const Fd& file, unsigned long direction, std::uint64_t address,
                  std::span<char> bytes) {
  TRY(call_driver(file, direction, xocl::Transfer{0, address, bytes.size(), bytes.data()},
                  "copy a buffer, as on a shell without DMA"));
  return {};
}

Result<> read_exactly(const Fd& file, std::span<char> bytes) {
  while (!bytes.empty()) {
    const std::size_t got = TRY(read_some(file, bytes)).size();
    if (got == 0) return fail("the saved buffers are cut short");
    bytes = bytes.subspan(got);
  }
  return {};
}

Result<> make_context(const SharedFile& shared, const Context& context, const Fd& image,
                      std::map<std::uint32_t, std::uint32_t>& in_driver) {
  if (context.kind == Kind::context) {
    TRY(with_mapped(image, 0, size_of(image), PROT_READ, [&](std::span<char> bytes) -> Result<> {
      const xocl::Load load{bytes.data()};
      in_driver[context.id] = TRY(call_driver(shared.file, xocl::kCreateContext,
                                              xocl::CreateContext{&load}, "make a context"))
                                  .context;
      return {};
    }));
    TRY(shared.owner->ask({.kind = Kind::renumber,
                           .fd = shared.record->fd,
                           .handle = context.id,
                           .flags = in_driver[context.id]}));
  } else if (context.kind == Kind::unit) {
    // The driver follows a null pointer on a name that has no colon.
    if (!contains(context.name.substr(0, std::min<std::size_t>(context.name.find('\0'), 63)),
                  ':')) {
      return fail("a kernel's name is damaged");
    }
    xocl::OpenUnit unit{.context = in_driver[context.id], .flags = context.flags};
    context.name.copy(unit.name.data(), unit.name.size());
    if (TRY(call_driver(shared.file, xocl::kOpenUnit, unit, "open a kernel")).unit !=
        context.unit) {
      return fail("this card numbers its kernels differently");
    }
  } else {
    xocl::PlainUnit unit{
        .action = xocl::PlainUnit::open, .unit = context.unit, .flags = context.flags};
    context.name.copy(unit.uuid.data(), unit.uuid.size());
    TRY(call_driver(shared.file, xocl::kPlainUnit, unit, "open a kernel"));
  }
  return {};
}

// The driver gives the lowest free handle, so all up to the highest are taken first.
Result<> reserve_handles(const SharedFile& shared, std::set<std::uint32_t>& spare) {
  if (shared.record->buffers.empty()) return {};
  const std::uint32_t highest =
      std::ranges::max(shared.record->buffers, {}, &Buffer::handle).handle;
  while (spare.size() < highest)
    spare.insert(TRY(create_buffer(shared.file, xocl::kPage, xocl::kCommand)));
  return {};
}

// The driver gives the start of the smallest gap that fits. So this fills gaps, from the lowest up,
// until the one that it would give next is the buffer's.
Result<> fill_gaps_before(const Buffer& buffer, const Fd& fillers) {
  const std::uint32_t flags =
      (buffer.flags & xocl::kPlaceMask) |
      ((buffer.flags & xocl::kHostOnly) != 0 ? xocl::kHostOnly : xocl::kCardOnly);
  while (true) {
    const std::uint32_t probe = TRY(create_buffer(fillers, buffer.size, flags));
    const std::uint64_t gap = TRY(address_of(fillers, probe));
    close_buffer(fillers, probe);
    if (gap == buffer.card_address) return {};
    if (gap > buffer.card_address) return fail("a buffer's place on the card is taken");
    for (std::uint64_t pages = (buffer.card_address - gap) / xocl::kPage;; pages /= 2) {
      if (pages == 0) return fail("a buffer's place on the card cannot be reached");
      const auto filler = create_buffer(fillers, pages * xocl::kPage, flags);
      if (filler && TRY(address_of(fillers, *filler)) <= gap) break;
      if (filler) close_buffer(fillers, *filler);
    }
  }
}

Result<> make_buffer(const SharedFile& shared, const Buffer& buffer, const Fd& fillers) {
  if (buffer.card_address != xocl::kNoAddress) TRY(fill_gaps_before(buffer, fillers));
  close_buffer(shared.file, buffer.handle);
  // Only the program's own process can hand its memory to the driver.
  const std::uint32_t handle = buffer.user_address == 0
                                   ? TRY(create_buffer(shared.file, buffer.size, buffer.flags))
                                   : TRY(shared.owner->ask({.kind = Kind::wrap,
                                                            .fd = shared.record->fd,
                                                            .flags = buffer.flags,
                                                            .address = buffer.user_address,
                                                            .size = buffer.size}))
                                         .message.handle;
  if (handle == buffer.handle && TRY(address_of(shared.file, handle)) == buffer.card_address)
    return {};
  return fail("a buffer did not get the place that it had");
}

}  // namespace

Result<> save_buffers(const SharedFile& shared, Spool& to) {
  for (Buffer& buffer : shared.record->buffers) {
    buffer.card_address = TRY(address_of(shared.file, buffer.handle));
    TRY(with_host_side(shared.file, buffer,
                       [&](std::span<char> bytes) { return to.append(bytes); }));
    TRY(for_each_transfer(buffer, [&](std::uint64_t address, std::size_t size) {
      return to.append(size,
                       std::bind_front(transfer, std::cref(shared.file), xocl::kReadCard, address));
    }));
  }
  return {};
}

Result<> load_buffers(const SharedFile& shared, const Fd& from) {
  const Pages room = TRY(Pages::allocate(kTransferBytes));
  for (const Buffer& buffer : shared.record->buffers) {
    TRY(with_host_side(shared.file, buffer,
                       [&](std::span<char> bytes) { return read_exactly(from, bytes); }));
    TRY(for_each_transfer(buffer, [&](std::uint64_t address, std::size_t size) -> Result<> {
      TRY(read_exactly(from, room.bytes().first(size)));
      return transfer(shared.file, xocl::kWriteCard, address, room.bytes().first(size));
    }));
  }
  return {};
}

Result<> make_contexts(const SharedFile& shared, const Path& image) {
  const Fd file = TRY(open_file(image, O_RDONLY));
  std::map<std::uint32_t, std::uint32_t> in_driver;
  for (const Context& context : shared.record->contexts)
    TRY(make_context(shared, context, file, in_driver));
  return {};
}

Result<> make_buffers(std::span<const SharedFile* const> files, const Path& device) {
  std::map<const SharedFile*, std::set<std::uint32_t>> spare;
  std::multimap<std::uint64_t, std::pair<const SharedFile*, const Buffer*>> by_address;
  for (const SharedFile* shared : files) {
    TRY(reserve_handles(*shared, spare[shared]));
    for (const Buffer& buffer : shared->record->buffers) {
      by_address.emplace(buffer.card_address, std::pair(shared, &buffer));
      spare[shared].erase(buffer.handle);
    }
  }
  const Fd fillers = TRY(open_file(device, O_RDWR));
  for (const auto& [address, place] : by_address)
    TRY(make_buffer(*place.first, *place.second, fillers));
  for (const auto& [shared, handles] : spare) {
    for (const std::uint32_t handle : handles) close_buffer(shared->file, handle);
  }
  return {};
}

Result<> map_buffers(const SharedFile& shared) {
  for (const Mapping& mapping : shared.record->mappings) {
    TRY(shared.owner->ask({.kind = Kind::map,
                           .fd = shared.record->fd,
                           .flags = mapping.protection,
                           .address = mapping.address,
                           .size = mapping.size,
                           .offset = TRY(offset_of(shared.file, mapping.handle))}));
  }
  return {};
}

}  // namespace davit::ckpt::program
