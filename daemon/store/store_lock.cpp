#include "daemon/store/store_lock.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "common/log.h"
#include "common/text.h"

namespace davit::manager {
namespace {

constexpr Duration kDefendInterval = 1s;
constexpr Duration kTimeToAnswer = 5s;
constexpr std::string_view kHolds = "holds";
constexpr std::string_view kAsks = "asks";

struct Claimant {
  std::string verb;
  std::string host;
  std::string pid;
  std::string text() const { return printable(fmt::format("process {} on {}", pid, host)); }
};

// Empty if there is none.
Claimant read_claimant(const Path& file) {
  const Strings words = split(read_file(file).value_or(""), " \n");
  if (words.size() < 5 || words[0] != "davit-holder") return {};
  return {words[2], words[3], words[4]};
}

std::string own_host_name() {
  std::array<char, 65> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name[0] != '\0' ? percent_encoded(name.data()) : "-";
}

Failure store_in_use(const Path& store, const Claimant& holder) {
  return fail(ErrorKind::conflict,
              "{} is in use by another process{}; stop that davitd or fence its host first",
              store.native(), holder.verb == kHolds ? fmt::format(" ({})", holder.text()) : "");
}

}  // namespace

StoreLock::StoreLock(Path file, Fd lock)
    : file_(std::move(file)),
      lock_(std::move(lock)),
      host_(own_host_name()),
      pid_(std::to_string(::getpid())) {}

Result<std::unique_ptr<StoreLock>> StoreLock::take(const Path& store) {
  const Path file = store / "holder";
  Result<Fd> lock = lock_folder(store);
  const Claimant last = read_claimant(file);
  if (!lock && lock.error().kind == ErrorKind::conflict) return store_in_use(store, last);
  auto claim = std::make_unique<StoreLock>(file, TRY(std::move(lock)));
  // A question that was left there hides who holds the store.
  if (!last.host.empty() && (last.host != claim->host_ || last.verb != kHolds)) TRY(claim->ask());
  TRY(claim->write(kHolds));
  claim->thread_.start([own = claim.get()] {
    own->defend();
    return kDefendInterval;
  });
  return claim;
}

// In place and at one size, which works on a full disk. NFS shows a write to whoever opens the
// file after it was closed, but may hide a rename for a minute.
Result<> StoreLock::write(std::string_view verb) const {
  const Fd file = TRY(open_file(file_, O_WRONLY | O_CREAT | O_SYNC, 0600));
  const std::string line = fmt::format("davit-holder 1 {} {} {}", verb, host_, pid_);
  return about(file_.native(), write_all(file, fmt::format("{:255}\n", line)));
}

Result<> StoreLock::ask() const {
  log::info("another host had {}; asking whether it still does", file_.parent_path().native());
  TRY(write(kAsks));
  for (const Instant end = now() + kTimeToAnswer; now() < end;) {
    std::this_thread::sleep_for(100ms);
    const Claimant found = read_claimant(file_);
    if (!found.host.empty() && (found.host != host_ || found.pid != pid_)) {
      return store_in_use(file_.parent_path(), found);
    }
  }
  return {};
}

void StoreLock::defend() const {
  const Claimant found = read_claimant(file_);
  if (found.host.empty() || (found.host == host_ && found.pid == pid_)) return;
  if (found.verb == kAsks) {
    log::warning("{} wants the store, and is refused", found.text());
    log::if_failed(write(kHolds));
    return;
  }
  log::error("{} has taken the store over; stopping", found.text());
  std::_Exit(1);
}

}  // namespace davit::manager
