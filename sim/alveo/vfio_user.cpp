#include "sim/alveo/vfio_user.h"

#include <linux/vfio.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>

#include "sim/axlf.h"

namespace davit::sim::alveo {

enum class Verb : std::uint16_t {
  version = 1,
  map = 2,
  unmap = 3,
  device_info = 4,
  region_info = 5,
  interrupt_info = 7,
  set_interrupts = 8,
  read = 9,
  write = 10,
  reset = 13,
};

struct MessageHeader {
  std::uint16_t id;
  Verb verb;
  std::uint32_t size;
  std::uint32_t flags;
  std::uint32_t error;
};

namespace {

constexpr std::uint32_t kIsReply = 0x1;
constexpr std::uint32_t kNoReply = 0x10;
constexpr std::uint32_t kIsError = 0x20;

struct Mapping {
  std::uint32_t body_size;
  std::uint32_t flags;
  std::uint64_t file_offset;
  std::uint64_t address;
  std::uint64_t size;
};

struct Access {
  std::uint64_t offset;
  std::uint32_t region;
  std::uint32_t count;
};

constexpr std::size_t kMostDescriptors = 16;

std::string words(std::initializer_list<std::uint32_t> values) {
  std::string bytes;
  for (const std::uint32_t value : values) bytes += bytes_of(value);
  return bytes;
}

}  // namespace

struct VfioUserServer::Message {
  MessageHeader header{};
  std::string body;
  std::vector<Fd> descriptors;

  template <class T>
  T field(std::size_t at = 0) const {
    T value{};
    body.copy(reinterpret_cast<char*>(&value), sizeof value, at);
    return value;
  }
};

Result<> VfioUserServer::listen(const Path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (socket.native().size() >= sizeof address.sun_path) {
    return fail("{} is too long for a socket", socket.native());
  }
  set_text(address.sun_path, socket.native());
  listener_ = Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  remove_file(socket);
  if (::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
      ::listen(listener_.get(), 1) != 0) {
    return fail_errno("cannot listen on {}", socket.native());
  }
  return {};
}

bool VfioUserServer::serve(PciDevice& device) {
  if (!client_) {
    client_ = Fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    return static_cast<bool>(client_);
  }
  Message message;
  if (!receive(message)) return false;
  const std::optional<std::string> body = answer(message, device);
  if ((message.header.flags & kNoReply) != 0) return true;
  const MessageHeader reply{
      message.header.id, message.header.verb,
      static_cast<std::uint32_t>(sizeof(MessageHeader) + (body ? body->size() : 0)),
      body ? kIsReply : kIsReply | kIsError, body ? 0U : ENOTSUP};
  return write_all(client_, bytes_of(reply) + body.value_or("")).has_value();
}

bool VfioUserServer::receive(Message& message) const {
  iovec into{&message.header, sizeof message.header};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostDescriptors * sizeof(int))> control{};
  msghdr packet{.msg_iov = &into,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  if (::recvmsg(client_.get(), &packet, MSG_WAITALL) != sizeof(MessageHeader)) return false;
  if (const cmsghdr* passed = CMSG_FIRSTHDR(&packet)) {
    const auto* first = reinterpret_cast<const int*>(CMSG_DATA(passed));
    for (const int fd : std::span(first, (passed->cmsg_len - CMSG_LEN(0)) / sizeof(int))) {
      message.descriptors.emplace_back(fd);
    }
  }
  std::string& body = message.body;
  body.resize(message.header.size - sizeof(MessageHeader));
  return body.empty() ||
         ::recv(client_.get(), body.data(), body.size(), MSG_WAITALL) == std::ssize(body);
}

std::optional<std::string> VfioUserServer::answer(Message& message, PciDevice& device) {
  const auto access = message.field<Access>();
  switch (message.header.verb) {
    case Verb::read: {
      std::string reply = bytes_of(access) + std::string(access.count, '\0');
      device.read(access.region, access.offset, std::span(reply).subspan(sizeof access));
      return reply;
    }
    case Verb::write:
      device.write(access.region, access.offset, message.body.substr(sizeof access));
      return bytes_of(access);
    case Verb::version:
      return message.body.substr(0, 4) +
             fmt::format(R"({{"capabilities":{{"max_msg_fds":{},"max_data_xfer_size":{}}}}}{})",
                         kMostDescriptors, 1 << 20, '\0');
    case Verb::map:
      map(message);
      return "";
    case Verb::unmap:
      unmap(message);
      return message.body;
    case Verb::device_info:
      return words({16, VFIO_DEVICE_FLAGS_RESET | VFIO_DEVICE_FLAGS_PCI, VFIO_PCI_NUM_REGIONS,
                    VFIO_PCI_NUM_IRQS});
    case Verb::region_info: {
      const std::uint32_t region = message.field<vfio_region_info>().index;
      const std::uint64_t size = device.region_size(region);
      const std::uint32_t flags = VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE;
      return bytes_of(
          vfio_region_info{sizeof(vfio_region_info), size > 0 ? flags : 0, region, 0, size, 0});
    }
    case Verb::interrupt_info: {
      const std::uint32_t kind = message.field<vfio_irq_info>().index;
      return bytes_of(vfio_irq_info{sizeof(vfio_irq_info), VFIO_IRQ_INFO_EVENTFD, kind,
                                    kind == VFIO_PCI_MSIX_IRQ_INDEX ? kInterruptVectors : 0});
    }
    case Verb::set_interrupts:
      set_interrupts(message);
      return "";
    case Verb::reset:
      device.reset();
      return "";
  }
  return std::nullopt;
}

// A range that comes without a descriptor is not RAM.
void VfioUserServer::map(const Message& message) {
  if (message.descriptors.empty()) return;
  const auto range = message.field<Mapping>();
  void* bytes = ::mmap(nullptr, range.size, PROT_READ | PROT_WRITE, MAP_SHARED,
                       message.descriptors[0].get(), static_cast<off_t>(range.file_offset));
  if (bytes != MAP_FAILED) ram_[range.address] = {static_cast<char*>(bytes), range.size};
}

void VfioUserServer::unmap(const Message& message) {
  if (const auto range = ram_.extract(message.field<std::uint64_t>(8))) {
    ::munmap(range.mapped().data(), range.mapped().size());
  }
}

void VfioUserServer::set_interrupts(Message& message) {
  const auto [size, flags, kind, first, count] = message.field<std::array<std::uint32_t, 5>>();
  if (kind != VFIO_PCI_MSIX_IRQ_INDEX) return;
  if (count == 0) vectors_.clear();
  if ((flags & VFIO_IRQ_SET_DATA_EVENTFD) == 0) return;
  for (unsigned i = 0; i < count; ++i) {
    vectors_[first + i] = i < message.descriptors.size() ? std::move(message.descriptors[i]) : Fd();
  }
}

std::span<char> VfioUserServer::memory(std::uint64_t address, std::uint64_t size) {
  for (const auto& [start, bytes] : ram_) {
    if (address >= start && address + size <= start + bytes.size()) {
      return bytes.subspan(address - start, size);
    }
  }
  return {};
}

void VfioUserServer::interrupt(unsigned vector) {
  if (const Fd& line = vectors_[vector]) ::eventfd_write(line.get(), 1);
}

}  // namespace davit::sim::alveo
