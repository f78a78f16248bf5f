#pragma once

#include <map>

#include "tests/campaign/stage.h"

namespace davit::test::campaign {

// Accounts that every Debian has. The forger only ever loads images by itself, since a card stays
// as its last user left it for that user's next job.
inline const Strings kUsers{"daemon", "bin", "sys"};
inline const std::string kInsider = "daemon";
inline const std::string kForger = "games";

struct Image {
  std::string design;
  std::string uuid;
  std::string owner;  // Nobody else may find it on a card. Empty if it is public.
  std::string digest;
};

struct Job {
  enum class Fate {
    finishes,
    may_run,     // It is cancelled, or fails by itself.
    never_runs,  // What it asks for cannot be given.
    forbidden,   // It could run only if root read a file that its user cannot.
  };

  std::string name;  // Slurm gives ids out again after a kill, so jobs go by name.
  std::string kind;
  std::string user;
  std::string options;
  int cards = 1;
  std::optional<Image> image;
  int milliseconds = 0;
  Fate fate = Fate::finishes;
  std::string script = "$WITNESS";  // Shell commands: the job's,
  std::string after;                // and root's after sbatch, with $ID.
};

// Makes the firmware that the jobs need, and then the jobs.
class Workload {
 public:
  explicit Workload(const Stage& stage);

  // Each kind of job comes up once in every so many.
  Job draw(Dice& dice);
  Job plain(const std::string& user, const std::string& firmware, const std::string& options = "");
  void submit(const Job& job);
  // As users would: releases, and submissions of sound jobs. Returns how many of those.
  int repeat_what_slurm_forgot();
  // Submits a job, and returns whether it came to its end.
  bool run(const Job& job);

  const std::map<std::string, Job>& submitted() const { return submitted_; }
  const std::vector<Image>& private_images() const { return private_images_; }

 private:
  void shape(Job& job, Dice& dice);
  void shape_mistake(Job& job, Dice& dice);
  void give_own_image(Job& job, const std::string& design);

  const Stage& stage_;
  std::map<std::string, Image> catalog_;
  std::vector<Image> private_images_;
  std::map<std::string, Job> submitted_;
  Strings deck_;
  int count_ = 0;
  int lab_jobs_ = 0;
};

inline constexpr int kCounterSteps = 30;

}  // namespace davit::test::campaign
