#include "tests/support/scratch.h"

#include <sys/stat.h>

#include <cstdlib>
#include <thread>

namespace davit::test {

Scratch::Scratch() {
  std::string name = "/tmp/davit-test-XXXXXX";
  if (::mkdtemp(name.data()) == nullptr || ::chmod(name.c_str(), 0755) != 0) {
    throw std::runtime_error("cannot create a temporary folder");
  }
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

Path Scratch::write(const Path& name, std::string_view content) const {
  Path file = path_ / name;
  must(make_folder(file.parent_path()));
  must(replace_file(file, content));
  return file;
}

Path source_dir() { return DAVIT_SOURCE_DIR; }
Path build_dir() { return DAVIT_BUILD_DIR; }

std::string loopback_only() {
  return "LD_PRELOAD=" + (build_dir() / "lib/davit/davit-sim-loopback.so").native();
}

Path outside_data() {
  const char* given = std::getenv("DAVIT_TEST_DATA");
  return given != nullptr ? Path(given) : Path();
}

bool eventually(const std::function<bool()>& condition, Duration timeout) {
  const Instant deadline = now() + timeout;
  for (Duration pause = 5ms; !condition(); pause = std::min<Duration>(pause * 2, 100ms)) {
    if (now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace davit::test
