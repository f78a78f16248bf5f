// What is recorded about a checkpoint. These structs are the stored format: see
// docs/checkpoint-format.md before changing one.
#pragma once

#include <optional>

#include "ckpt/store/archive.h"

namespace davit::ckpt {

// The unit of checksums, of encoding and of transfers.
inline constexpr std::uint64_t kBlockSize = 256 << 10;
// The library's own folder in the prefix. A file whose name starts with it is never published.
inline constexpr std::string_view kOwnFolder = ".davit";

inline std::uint64_t divide_up(std::uint64_t amount, std::uint64_t unit) {
  return (amount + unit - 1) / unit;
}
inline std::uint64_t blocks_in(std::uint64_t bytes) { return divide_up(bytes, kBlockSize); }

using Sums = std::vector<std::uint64_t>;

struct DatasetKey {
  std::uint64_t id = 0;
  // Runs that cannot see each other's caches may use one id twice.
  std::uint64_t token = 0;

  std::string folder_name() const;
  static std::optional<DatasetKey> of_folder(const Path& folder);
  auto operator<=>(const DatasetKey&) const = default;
  static auto fields(auto& self) { return std::tie(self.id, self.token); }
};

// How a dataset's files lie in the prefix.
enum class Form {
  published,  // Under the names that the application gave.
  kept,       // In the dataset's own folder.
  packed,     // In container files there.
};

// What lies between one Start and its Complete.
struct Dataset {
  DatasetKey key;
  std::string name;
  std::uint64_t number = 0;  // It is the job's nth checkpoint. Zero if it is only output.
  bool output = false;
  Form form = Form::published;
  int ranks = 0;
  std::int64_t created_ms = 0;

  bool is_checkpoint() const { return number > 0; }
  static auto fields(auto& self) {
    return std::tie(self.key, self.name, self.number, self.output, self.form, self.ranks,
                    self.created_ms);
  }
};

struct File {
  std::string name;  // Relative to the prefix.
  std::uint64_t size = 0;
  std::uint32_t mode = 0;
  std::int64_t modified_ns = 0;

  static auto fields(auto& self) {
    return std::tie(self.name, self.size, self.mode, self.modified_ns);
  }
};

// A file that several ranks routed. It is in the part of the lowest of them.
struct Borrowed {
  std::string name;
  int owner = 0;

  static auto fields(auto& self) { return std::tie(self.name, self.owner); }
};

// One rank's share of a dataset. Its data is its files, end to end. A part whose index is not a
// rank has no files, and only holds parity.
struct Part {
  int index = 0;
  std::vector<File> files;
  std::vector<Borrowed> borrowed;
  Sums sums;  // Of each block of the data. Empty until they have been computed.

  std::uint64_t size() const;
  bool sealed() const { return sums.size() == blocks_in(size()); }
  static auto fields(auto& self) {
    return std::tie(self.index, self.files, self.borrowed, self.sums);
  }
};

enum class Scheme { single, partner, parity, reed_solomon };
std::string_view scheme_name(Scheme scheme);

// Parts in different failure domains that protect each other.
struct Set {
  Scheme scheme = Scheme::single;
  int failures = 0;  // Each member holds this many pieces of parity.
  std::vector<int> members;
  std::vector<std::uint64_t> sizes;

  bool operator==(const Set&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.scheme, self.failures, self.members, self.sizes);
  }
};

// Lies beside a part's files, and is written after them.
struct Record {
  static constexpr std::string_view kTag = "DVTCKREC";
  Dataset dataset;
  Part part;
  Set set;  // Has no members until the parity is whole.
  std::vector<Sums> parity_sums;
  std::vector<Part> copies;  // Of the members before this one, whose records may be lost.

  static auto fields(auto& self) {
    return std::tie(self.dataset, self.part, self.set, self.parity_sums, self.copies);
  }
};

std::uint64_t random_token();

}  // namespace davit::ckpt
