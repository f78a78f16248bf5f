// The campaign's job. It holds its cards for a while and writes down what it sees, and judges
// nothing. evidence.cpp reads the lines.
//
//   campaign-witness SANDBOX FOLDER NAME MILLISECONDS

#include <fcntl.h>
#include <unistd.h>
#include <xrt.h>
#include <xrt/xrt_device.h>

#include <array>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>
#include <vector>

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::size_t kMarkSize = 32;
constexpr std::array<std::uint64_t, 3> kMarkPlaces{8192, 32 << 20, (64 << 20) - kMarkSize};

// All nodes share this clock.
long long microseconds() { return std::chrono::steady_clock::now().time_since_epoch() / 1us; }

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int index_of(const std::string& bdf) {
  return (std::stoi(bdf.substr(5, 2), nullptr, 16) - 0x3b) / 16;
}

// Notes whose marks are in the card's memory, and leaves this user's.
void exchange_marks(const xrt::device& device, int index, std::ostream& log) {
  for (const std::uint64_t address : kMarkPlaces) {
    std::string mark(kMarkSize, '\0');
    if (xclUnmgdPread(device, 0, mark.data(), kMarkSize, address) < 0) continue;
    const std::string found = mark.starts_with("uid=") ? mark.substr(4, mark.find('\0') - 4) : "-1";
    log << "found " << index << ' ' << found << '\n';
    mark = "uid=" + std::to_string(::getuid());
    mark.resize(kMarkSize);
    xclUnmgdPwrite(device, 0, mark.data(), kMarkSize, address);
  }
}

void look_at_cards(const fs::path& node, std::ostream& log) {
  for (int index = 0; fs::exists(node / ("card" + std::to_string(index))); ++index) {
    const fs::path card = node / ("card" + std::to_string(index));
    std::string design = "-";
    std::ifstream(card / "design") >> design;
    const int fd = ::open(("/dev/dri/renderD" + std::to_string(128 + index)).c_str(), O_RDWR);
    const char* access = fd >= 0 ? "open" : errno == EACCES || errno == EPERM ? "closed" : "gone";
    ::close(fd);
    log << "look " << index << ' ' << fs::file_size(card / "log") << ' ' << design << ' ' << access
        << '\n';
  }
  log << "alive " << microseconds() << '\n' << std::flush;
}

// Tries every file in the node's cache, each of which is named by its digest.
void read_images(const fs::path& node, std::ostream& log) {
  std::error_code ignored;
  for (const auto& file : fs::directory_iterator(node / "state/images", ignored)) {
    log << (std::ifstream(file.path()) ? "read " : "denied ") << file.path().stem().string()
        << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string node = variable("SLURMD_NODENAME");
  const long long start = microseconds();
  std::ofstream log(fs::path(words.at(1)) /
                    (words.at(2) + "." + node + "." + std::to_string(start)));
  log << "begin " << words.at(2) << ' ' << variable("SLURM_JOB_ID") << ' ' << node << ' '
      << ::getuid() << ' ' << start << '\n';

  std::vector<xrt::device> held;
  std::istringstream given(variable("DAVIT_FPGA_BDF"));
  for (std::string bdf; std::getline(given, bdf, ',');) {
    log << "given " << index_of(bdf) << '\n';
    try {
      exchange_marks(held.emplace_back(bdf), index_of(bdf), log);
    } catch (const std::exception& error) {
      std::cerr << "witness: " << error.what() << '\n';
    }
  }
  read_images(fs::path(words.at(0)) / node, log);
  if (!variable("WITNESS_LETS_GO").empty()) held.clear();

  const long long end = start + (std::stoll(words.at(3)) * 1000);
  const fs::path stop = fs::path(words.at(1)).parent_path() / ("stop-" + words.at(2));
  for (;; std::this_thread::sleep_for(100ms)) {
    look_at_cards(fs::path(words.at(0)) / node, log);
    if (microseconds() >= end || fs::exists(stop)) break;
  }
  log << "end\n" << std::flush;
  return log.good() ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "witness: " << error.what() << '\n';
  return 1;
}
