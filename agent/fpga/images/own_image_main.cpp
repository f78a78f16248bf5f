// davit-own-image describe FILE            the plugin runs this at submission, as the user
// davit-own-image digest FILE UID GID       for a file that was not there then; as the next
// davit-own-image copy FILE TARGET UID GID  the agent runs this in the prolog, as root
//
// A user's file is only ever opened with that user's rights, so a root-squashed home folder works.

#include <fcntl.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <unistd.h>

#include "common/os/accounts.h"
#include "common/sha256.h"
#include "fpga/formats/image_size.h"
#include "fpga/package/package.h"

namespace davit::agent {
namespace {

Result<Fd> open_regular(const Path& file) {
  Fd fd = TRY(open_file(file, O_RDONLY | O_NONBLOCK));
  struct stat status{};
  if (::fstat(fd.get(), &status) != 0 || !S_ISREG(status.st_mode)) return fail("it is not a file");
  return fd;
}

Result<> describe_own(const Path& file) {
  TRY(open_regular(file));
  const fpga::ImageInfo image = TRY(about(file.native(), fpga::read_image(file)));
  TRY(about(file.native(), fpga::check_own_image(image)));
  const std::string digest = TRY(digest_of_file(file));
  std::error_code error;
  const Path absolute = std::filesystem::canonical(file.parent_path(), error) / file.filename();
  fmt::print("{}:{}:{}:{}", digest, percent_encoded(image.platform.name),
             percent_encoded(image.platform.interface_uuid), percent_encoded(absolute.native()));
  return {};
}

Result<> copy_own(const Path& file, const Path& target, uid_t user, gid_t group) {
  const Fd out = TRY(open_file(target, O_WRONLY));
  TRY(become_user(user, groups_in_job(user, group)));
  const Fd in = TRY(open_regular(file));
  std::vector<char> buffer(1 << 20);
  for (std::uint64_t copied = 0;;) {
    const std::string_view bytes = TRY(read_some(in, buffer));
    if (bytes.empty()) return {};
    copied += bytes.size();
    TRY(fpga::check_image_size(copied));
    if (const Result<> written = write_all(out, bytes); !written) {
      return fail(ErrorKind::unavailable, "{}", written.error().message);
    }
  }
}

Result<> digest_own(const Path& file, uid_t user, gid_t group) {
  TRY(become_user(user, groups_in_job(user, group)));
  TRY(open_regular(file));
  std::error_code error;
  TRY(fpga::check_image_size(std::filesystem::file_size(file, error)));
  fmt::print("{}", TRY(digest_of_file(file)));
  return {};
}

Result<> run_own_image(const Strings& words) {
  if (words.size() == 2 && words[0] == "describe") return describe_own(words[1]);
  const bool copies = words.size() == 5 && words[0] == "copy";
  const bool as_user = copies || (words.size() == 4 && words[0] == "digest");
  const auto user = as_user ? parse_integer<uid_t>(words[words.size() - 2]) : std::nullopt;
  const auto group = as_user ? parse_integer<gid_t>(words.back()) : std::nullopt;
  if (!user || !group) return fail("this is run by Davit's other programs, not by hand");
  return copies ? copy_own(words[1], words[2], *user, *group) : digest_own(words[1], *user, *group);
}

}  // namespace
}  // namespace davit::agent

int main(int argc, char** argv) {
  const auto done = davit::agent::run_own_image({argv + 1, argv + argc});
  if (done) return 0;
  fmt::print(stderr, "{}\n", davit::printable(done.error().message));
  return done.error().kind == davit::ErrorKind::unavailable ? EX_TEMPFAIL : 1;
}
