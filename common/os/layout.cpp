#include "common/os/layout.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

namespace davit {

std::string_view version() { return DAVIT_VERSION; }

Layout Layout::of_this_program() {
  std::error_code ignored;
  return Layout(
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path().parent_path());
}

std::string short_host_name() {
  std::array<char, 256> buffer{};
  ::gethostname(buffer.data(), buffer.size() - 1);
  const std::string name = buffer.data();
  return name.substr(0, name.find('.'));
}

std::string user_name(uid_t user) {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> buffer{};
  ::getpwuid_r(user, &entry, buffer.data(), buffer.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(user);
}

}  // namespace davit
