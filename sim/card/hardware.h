#pragma once

#include <xclbin.h>

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "sim/card/designs.h"

namespace davit::sim {

// One process's handle on a simulated card. The card itself is files, so it outlives every process.
// What a real driver frees when a process dies, contexts and buffers, is held here as file locks.
// Methods that return int give 0 or an errno value.
class Hardware {
 public:
  // Null if there is no such card.
  static std::unique_ptr<Hardware> open(unsigned minor_number);
  Hardware(const Hardware&) = delete;
  ~Hardware();

  bool present() const;
  // What the loaded image does not reach swallows a write, and reads as all ones.
  int write_memory(std::uint64_t address, std::span<const char> bytes);
  int read_memory(std::uint64_t address, std::span<char> bytes) const;

  struct Range {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
  };
  // Where a buffer for that bank may lie. Unlike xocl, it lets one run on into the used banks
  // that follow, as XRT's groups of banks would.
  std::optional<Range> room_in_bank(unsigned index) const;

  int load(const axlf& image, bool force);
  int reset();
  enum class Run { done, failed, hung };
  Run run(const KernelCall& call) const;

  int open_context(const unsigned char* uuid);
  void close_context();
  // Of the card with this folder in sysfs.
  static bool has_contexts(const std::string& sysfs_folder);

  // Memory is not cleared, neither here nor by a load, as on a real card.
  std::optional<std::uint64_t> allocate(std::uint64_t size, std::uint64_t from, std::uint64_t to);
  void free(std::uint64_t address, std::uint64_t size);

 private:
  explicit Hardware(std::string folder) : folder_(std::move(folder)) {}
  std::string read(const std::string& file) const;
  void write(const std::string& file, std::string_view text, int flags) const;
  std::string read_whole(const std::string& file) const;
  std::vector<mem_data> banks() const;
  bool reaches(std::uint64_t address, std::uint64_t size) const;
  bool image_is_locked() const;
  void clear() const;
  void hang_while_faulty() const;
  int configure(const axlf& image) const;

  std::string folder_;
  int memory_fd_ = -1;
  int locks_fd_ = -1;
  std::span<char> memory_;
  int contexts_ = 0;
};

}  // namespace davit::sim
