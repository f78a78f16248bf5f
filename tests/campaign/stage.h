#pragma once

#include <mutex>
#include <random>

#include "tests/support/test_sandbox.h"

namespace davit::test::campaign {

inline constexpr int kCards = 3;
// Only this card of a node is ever broken, so any other that turns faulty was blamed wrongly.
inline constexpr int kFragileCard = 0;
inline const Strings kBusyNodes{"n1", "n2", "n3"};
// A killed slurmctld forgets its last seconds. It may then launch a job that is running already,
// and drains the node with this reason.
inline const std::string kLaunchedTwice = "Duplicate jobid";
// A busy slurmd 22.05 may forget a requeued job's last run between its prolog and its launch. It
// then logs this, and its node is drained with a "Prolog error".
inline const std::string kPrologMislaid = "REQUEST_LAUNCH_PROLOG notification failed";
// A zone of its own, where jobs change the shell back and forth.
inline const std::string kLabNode = "n4";

// The same numbers with every standard library, which its distributions do not promise.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}
  int between(int least, int most) {
    return least + static_cast<int>(engine_() % static_cast<unsigned>(most - least + 1));
  }
  template <class T>
  const T& one_of(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t left = items.size(); left > 1; --left) {
      std::swap(items[left - 1], items[engine_() % left]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

// The campaign's cluster: a sandbox in which each daemon's folders are small file systems that
// can be filled. Any thread may use it.
class Stage {
 public:
  Stage();
  ~Stage();

  Path box() const { return sandbox_.dir(); }
  Path work() const { return sandbox_.work(); }
  Path evidence() const { return work() / "evidence"; }

  Finished sh(const std::string& command, const std::string& user = "root") const {
    return sandbox_.sh(command, user);
  }
  // Throws if the command fails.
  std::string ok(const std::string& command, const std::string& user = "root") const;
  // The same, but tries again for a while, since what it needs may be down.
  std::string insist(const std::string& command, const std::string& user = "root") const;
  void resume_what_slurm_drained() const;
  void sandbox(const std::string& verb, const std::string& arguments) const;
  pid_t pid_of(const std::string& process) const;
  // Appends to the file `journal`, which tells afterwards what was done when.
  void note(const std::string& line) const;

  // Whoever holds it knows that no other thread changes the catalog or the drains. A restore would
  // rightly undo what happened after its backup.
  std::unique_lock<std::mutex> hold_catalog() const { return std::unique_lock(catalog_); }
  // Whoever holds it knows that no job is submitted.
  std::unique_lock<std::mutex> hold_submissions() const { return std::unique_lock(submissions_); }

 private:
  void put_on_small_disk(const Path& folder);

  TestSandbox sandbox_;
  std::vector<Path> disks_;
  mutable std::mutex journal_;
  mutable std::mutex catalog_;
  mutable std::mutex submissions_;
};

// So that the small disks reach the nodes and nobody else. Call it before any thread starts.
void enter_own_mount_namespace();

}  // namespace davit::test::campaign
