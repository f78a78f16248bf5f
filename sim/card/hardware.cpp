#include "sim/card/hardware.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <tuple>

#include "sim/card/layout.h"
#include "sim/fpga/fabric_link.h"

namespace davit::sim {
namespace {

// Bytes of the locks file.
constexpr off_t kConfigurationLock = 0;
constexpr off_t kContextLock = 1;

struct flock byte_range(short type, std::uint64_t start, std::uint64_t length) {
  return {.l_type = type,
          .l_whence = SEEK_SET,
          .l_start = static_cast<off_t>(start),
          .l_len = static_cast<off_t>(length)};
}

bool set_lock(int fd, int command, struct flock range) { return ::fcntl(fd, command, &range) == 0; }

// The part of `range` that another handle has locked; of type F_UNLCK if none.
struct flock locked_part(int fd, struct flock range) {
  ::fcntl(fd, F_OFD_GETLK, &range);
  return range;
}

class ConfigurationLock {
 public:
  explicit ConfigurationLock(int fd) : fd_(fd) {
    set_lock(fd_, F_OFD_SETLKW, byte_range(F_WRLCK, kConfigurationLock, 1));
  }
  ~ConfigurationLock() { set_lock(fd_, F_OFD_SETLK, byte_range(F_UNLCK, kConfigurationLock, 1)); }

 private:
  int fd_;
};

std::string uuid_text(const unsigned char* bytes) {
  std::string text;
  for (int i = 0; i < 16; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {"0123456789abcdef"[bytes[i] >> 4], "0123456789abcdef"[bytes[i] & 15]};
  }
  return text;
}

std::string_view section_of(const axlf& image, axlf_section_kind kind) {
  const axlf_section_header* header = xclbin::get_axlf_section(&image, kind);
  if (header == nullptr) return {};
  return {reinterpret_cast<const char*>(&image) + header->m_sectionOffset, header->m_sectionSize};
}

constexpr std::string_view kUnitIdle = ",0x4,";
constexpr std::string_view kUnitStarted = ",0x1,";

// As xocl lists compute units in kds_custat_raw.
std::string compute_units(std::string_view section) {
  std::string lines;
  if (section.empty()) return lines;
  const auto* layout = reinterpret_cast<const ip_layout*>(section.data());
  int index = 0;
  for (const ip_data& ip : std::span(&layout->m_ip_data[0], layout->m_count)) {
    if (ip.m_type != IP_KERNEL) continue;
    std::array<char, 128> line{};
    std::snprintf(line.data(), line.size(), "%d,%.64s,0x%lx,0x4,0\n", index++, ip.m_name,
                  ip.m_base_address);
    lines += line.data();
  }
  return lines;
}

std::string in_sysfs(const char* attribute) {
  return std::string(card_file::kSysfs) + "/" + attribute;
}

std::string firewall_status() {
  return std::string(card_file::kManagement) + "/" + kFirewallStatus;
}

bool is_locked(int locks_fd) {
  return locked_part(locks_fd, byte_range(F_WRLCK, kContextLock, 1)).l_type != F_UNLCK;
}

}  // namespace

std::unique_ptr<Hardware> Hardware::open(unsigned minor_number) {
  const std::string folder = std::string(kCardsFolder) + "/" + std::to_string(minor_number) + "/";
  std::unique_ptr<Hardware> card(new Hardware(folder));
  card->memory_fd_ = ::open((folder + card_file::kMemory).c_str(), O_RDWR | O_CLOEXEC);
  card->locks_fd_ = ::open((folder + card_file::kLocks).c_str(), O_RDWR | O_CLOEXEC);
  void* mapped =
      ::mmap(nullptr, kCardMemorySize, PROT_READ | PROT_WRITE, MAP_SHARED, card->memory_fd_, 0);
  if (mapped == MAP_FAILED) return nullptr;
  card->memory_ = {static_cast<char*>(mapped), kCardMemorySize};
  return card;
}

Hardware::~Hardware() {
  if (!memory_.empty()) ::munmap(memory_.data(), memory_.size());
  ::close(memory_fd_);
  ::close(locks_fd_);
}

std::string Hardware::read_whole(const std::string& file) const {
  std::array<char, 4096> bytes{};
  const int fd = ::open((folder_ + file).c_str(), O_RDONLY | O_CLOEXEC);
  const ssize_t size = ::read(fd, bytes.data(), bytes.size());
  ::close(fd);
  return size <= 0 ? "" : std::string(bytes.data(), size);
}

std::string Hardware::read(const std::string& file) const {
  const std::string text = read_whole(file);
  return text.substr(0, text.find('\n'));
}

void Hardware::write(const std::string& file, std::string_view text, int flags) const {
  const int fd = ::open((folder_ + file).c_str(), O_WRONLY | O_CLOEXEC | flags);
  // This fails once the card has vanished, and then nobody can see the result.
  std::ignore = ::write(fd, text.data(), text.size());
  ::close(fd);
}

bool Hardware::present() const {
  return ::access((folder_ + card_file::kSysfs).c_str(), F_OK) == 0;
}

std::vector<mem_data> Hardware::banks() const {
  const std::string table = read_whole(in_sysfs("icap.u.0/mem_topology"));
  std::vector<mem_data> rows;
  for (auto at = offsetof(mem_topology, m_mem_data); at + sizeof(mem_data) <= table.size();
       at += sizeof(mem_data)) {
    std::memcpy(&rows.emplace_back(), &table[at], sizeof(mem_data));
  }
  return rows;
}

std::optional<Hardware::Range> Hardware::room_in_bank(unsigned index) const {
  const std::vector<mem_data> all = banks();
  if (index >= all.size() || all[index].m_used == 0) return std::nullopt;
  Range room{all[index].m_base_address, all[index].m_base_address};
  for (const mem_data& bank : std::span(all).subspan(index)) {
    if (bank.m_used != 0 && bank.m_base_address == room.end) room.end += bank.m_size * 1024;
  }
  return room;
}

bool Hardware::reaches(std::uint64_t address, std::uint64_t size) const {
  for (unsigned index = 0, count = static_cast<unsigned>(banks().size()); index < count; ++index) {
    const auto room = room_in_bank(index);
    if (room && address >= room->start && address + size <= room->end) return true;
  }
  return false;
}

int Hardware::read_memory(std::uint64_t address, std::span<char> bytes) const {
  if (address > memory_.size() || bytes.size() > memory_.size() - address) return EINVAL;
  if (reaches(address, bytes.size())) {
    std::ranges::copy(memory_.subspan(address, bytes.size()), bytes.begin());
  } else {
    std::ranges::fill(bytes, '\xff');
  }
  return 0;
}

int Hardware::write_memory(std::uint64_t address, std::span<const char> bytes) {
  if (address > memory_.size() || bytes.size() > memory_.size() - address) return EINVAL;
  if (bytes.empty() || !reaches(address, bytes.size())) return 0;
  // A hole reads as zeros, and spares the disk a whole card's memory at each wipe.
  const bool zeros =
      bytes[0] == 0 && std::memcmp(&bytes[0], bytes.data() + 1, bytes.size() - 1) == 0;
  if (!zeros || ::fallocate(memory_fd_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                            static_cast<off_t>(address), static_cast<off_t>(bytes.size())) != 0) {
    std::memcpy(&memory_[address], bytes.data(), bytes.size());
  }
  return 0;
}

void Hardware::clear() const {
  write(in_sysfs("xclbinuuid"), kNoUuid, 0);
  write(in_sysfs("kds_custat_raw"), "", O_TRUNC);
  write(in_sysfs("icap.u.0/mem_topology"), "", O_TRUNC);
  write(card_file::kDesign, "", O_TRUNC);
}

void Hardware::hang_while_faulty() const {
  while (read(card_file::kFault) == "hangs") ::usleep(20000);
}

int Hardware::load(const axlf& image, bool force) {
  const ConfigurationLock lock(locks_fd_);
  const std::string uuid = uuid_text(image.m_header.uuid);
  if (std::memcmp(image.m_magic, "xclbin2", 8) != 0 || uuid == kNoUuid) return EINVAL;
  if (uuid == read(in_sysfs("xclbinuuid")) && (!force || image_is_locked())) return 0;
  if (std::to_string(image.m_header.m_featureRomTimeStamp) != read(in_sysfs("rom.u.0/timestamp"))) {
    return EOPNOTSUPP;
  }
  if (read(firewall_status()) != "0") return EDEADLK;
  if (image_is_locked()) return EBUSY;
  const int error = configure(image);
  write(card_file::kLog,
        (error == 0 ? "load " + read(card_file::kDesign) : "failed-load -") + " " + uuid + " " +
            std::to_string(::getuid()) + "\n",
        O_APPEND);
  return error;
}

// A card is blank from the moment a load starts until that load has succeeded.
int Hardware::configure(const axlf& image) const {
  const std::string earlier = read(card_file::kDesign);
  clear();
  hang_while_faulty();
  ::usleep(
      static_cast<useconds_t>(std::strtoul(read(card_file::kLoadMs).c_str(), nullptr, 10) * 1000));
  if (!present()) return ENODEV;
  const std::string_view bitstream = section_of(image, BITSTREAM);
  std::string_view design = labelled(bitstream.substr(0, 1024), kDesignLabel);
  if (image.m_header.m_mode == XCLBIN_FLAT) {
    design = earlier;  // The driver takes it for a flat shell's, and programs nothing.
  } else if (!bitstream.starts_with(std::string_view("\x00\x09\x0f\xf0", 4))) {
    return EINVAL;
  } else if (design.empty()) {
    design = kFabricDesign;
    if (!ask_fabric(folder_, FabricRequest::load, bitstream)) return EIO;
  } else if (find_design(design) == nullptr) {
    return EIO;
  }
  if (read(card_file::kFault) == "load-fails") return EIO;
  write(card_file::kDesign, design, O_TRUNC);
  write(in_sysfs("kds_custat_raw"), compute_units(section_of(image, IP_LAYOUT)), O_TRUNC);
  write(in_sysfs("icap.u.0/mem_topology"), section_of(image, MEM_TOPOLOGY), O_TRUNC);
  write(in_sysfs("xclbinuuid"), uuid_text(image.m_header.uuid), 0);
  return 0;
}

int Hardware::reset() {
  const ConfigurationLock lock(locks_fd_);
  clear();
  hang_while_faulty();
  write(firewall_status(), "0", 0);
  write(card_file::kLog, "reset - - " + std::to_string(::getuid()) + "\n", O_APPEND);
  return 0;
}

Hardware::Run Hardware::run(const KernelCall& call) const {
  std::string units = read_whole(in_sysfs("kds_custat_raw"));
  if (const auto at = units.find(kUnitIdle); call.n == kNeverEnds && at != std::string::npos) {
    write(in_sysfs("kds_custat_raw"), units.replace(at, kUnitIdle.size(), kUnitStarted), 0);
  }
  if (units.find(kUnitStarted) != std::string::npos) return Run::hung;
  if (read(card_file::kDesign) == kFabricDesign) {
    const std::string_view bytes(reinterpret_cast<const char*>(&call), sizeof call);
    return ask_fabric(folder_, FabricRequest::run, bytes) ? Run::done : Run::failed;
  }
  const Design design = find_design(read(card_file::kDesign));
  return design != nullptr && design(memory_, call) ? Run::done : Run::failed;
}

bool Hardware::image_is_locked() const { return contexts_ > 0 || is_locked(locks_fd_); }

bool Hardware::has_contexts(const std::string& sysfs_folder) {
  const int fd = ::open((sysfs_folder + "/../" + card_file::kLocks).c_str(), O_RDWR | O_CLOEXEC);
  const bool locked = fd >= 0 && is_locked(fd);
  ::close(fd);
  return locked;
}

int Hardware::open_context(const unsigned char* uuid) {
  const ConfigurationLock lock(locks_fd_);
  if (uuid_text(uuid) != read(in_sysfs("xclbinuuid"))) return EBUSY;
  ++contexts_;
  set_lock(locks_fd_, F_OFD_SETLK, byte_range(F_RDLCK, kContextLock, 1));
  return 0;
}

void Hardware::close_context() {
  contexts_ = std::max(contexts_ - 1, 0);
  if (contexts_ == 0) {
    set_lock(locks_fd_, F_OFD_SETLK, byte_range(F_UNLCK, kContextLock, 1));
  }
}

std::optional<std::uint64_t> Hardware::allocate(std::uint64_t size, std::uint64_t from,
                                                std::uint64_t to) {
  for (std::uint64_t address = from; address + size <= to;) {
    if (set_lock(memory_fd_, F_OFD_SETLK, byte_range(F_WRLCK, address, size))) return address;
    const struct flock taken = locked_part(memory_fd_, byte_range(F_WRLCK, address, size));
    address = taken.l_start + taken.l_len;
  }
  return std::nullopt;
}

void Hardware::free(std::uint64_t address, std::uint64_t size) {
  set_lock(memory_fd_, F_OFD_SETLK, byte_range(F_UNLCK, address, size));
}

}  // namespace davit::sim
