#include "tests/campaign/workload.h"

#include "common/json.h"
#include "common/sha256.h"

namespace davit::test::campaign {
namespace {

const std::vector<std::pair<std::string, int>> kMix{
    {"firmware", 13},   {"one-bank", 4},  {"two-cards", 4}, {"two-nodes", 3}, {"array", 2},
    {"module", 3},      {"bare-card", 4}, {"no-card", 3},   {"private", 3},   {"own-image", 2},
    {"checkpoints", 2}, {"shell", 1},     {"forger", 2},    {"cancelled", 1}, {"crashes", 1},
    {"bad-image", 1},   {"forbidden", 1}};

std::string uuid_from(int number) { return fmt::format("ca000000-0000-4000-8000-{:012}", number); }

// The first run is cut short after a checkpoint, and the next goes on wherever Slurm puts it.
std::string checkpointing_script() {
  return fmt::format(R"(mkdir -p $SLURM_JOB_NAME && cd $SLURM_JOB_NAME || exit
if [ -e cut ]; then davit-example-counter {0}; exit; fi
davit-example-counter {0} | sed -u '/^step 15$/q'
touch cut
until scontrol requeue $SLURM_JOB_ID; do sleep 1; done
sleep 60)",
                     kCounterSteps);
}

}  // namespace

Workload::Workload(const Stage& stage) : stage_(stage) {
  stage.ok(fmt::format(R"(set -e; cp $BOX/firmware/{{vadd,matmul,fft,counter}}.xclbin .
    davit sandbox image vadd secret.xclbin --uuid {} --kernel cipher
    davit fw add secret secret.xclbin --groups {}
    davit sandbox image vadd lower.xclbin --banks 10 --kernel lower
      davit fw add lower lower.xclbin
      davit sandbox image vadd upper.xclbin --banks 01 --kernel upper
      davit fw add upper upper.xclbin
      davit sandbox image nonsense broken.xclbin
    davit fw add broken broken.xclbin)",
                       uuid_from(0), kInsider));
  for (const std::string name : {"vadd", "matmul", "fft", "counter", "lower", "upper"}) {
    const Json read = Json::parse(stage.ok("davit fw inspect --json " + name + ".xclbin"));
    catalog_[name] = {name, read.at("uuid")};
  }
  catalog_["lower"].design = catalog_["upper"].design = "vadd";
  catalog_["broken"] = {};
  private_images_.push_back(
      catalog_["secret"] = {"vadd", uuid_from(0), kInsider,
                            must(digest_of_file(stage.work() / "secret.xclbin"))});
  stage.ok("davit sandbox image matmul forged.xclbin --uuid " + catalog_["vadd"].uuid);
}

Job Workload::plain(const std::string& user, const std::string& firmware,
                    const std::string& options) {
  return {.name = fmt::format("c{}", ++count_),
          .kind = "firmware",
          .user = user,
          .options = fmt::format("--fpga-fw={} {}", firmware, options),
          .image = catalog_.at(firmware)};
}

Job Workload::draw(Dice& dice) {
  if (deck_.empty()) {
    for (const auto& [kind, share] : kMix) deck_.insert(deck_.end(), share, kind);
    dice.shuffle(deck_);
  }
  const std::string user = dice.one_of(kUsers);
  Job job = plain(user, dice.one_of(Strings{"vadd", "matmul"}));
  job.kind = deck_.back();
  deck_.pop_back();
  job.milliseconds = dice.between(200, 3000);
  shape(job, dice);
  shape_mistake(job, dice);
  return job;
}

void Workload::shape(Job& job, Dice& dice) {
  const auto ask_for = [&](const std::string& firmware) {
    job.options = "--fpga-fw=" + firmware;
    job.image = catalog_.at(firmware);
  };
  if (job.kind == "firmware") {
    job.options += dice.one_of(Strings{"", "", "--ib-sl=1", "--gres=gpu:1,fpga:1"});
  } else if (job.kind == "two-cards") {
    job.options += "--gres=fpga:2";
    job.cards = 2;
  } else if (job.kind == "two-nodes") {
    job.options += "-N2";
    job.script = "srun $WITNESS";
  } else if (job.kind == "array") {
    job.options += "--array=0-1";
  } else if (job.kind == "module") {
    job.options = "--fpga-module=" + job.image->design;
  } else if (job.kind == "bare-card" || job.kind == "no-card") {
    job.cards = job.kind == "bare-card" ? 1 : 0;
    job.options = job.cards > 0 ? "--gres=fpga:1" : "-x " + kLabNode;
    job.image.reset();
  } else if (job.kind == "one-bank") {
    ask_for(dice.one_of(Strings{"lower", "upper"}));
  } else if (job.kind == "private") {
    job.user = kInsider;
    ask_for("secret");
  } else if (job.kind == "own-image") {
    give_own_image(job, "matmul");
  } else if (job.kind == "checkpoints") {
    ask_for("counter");
    job.milliseconds = 0;
    job.script = "$WITNESS\n" + checkpointing_script();
  } else if (job.kind == "shell") {
    ask_for(lab_jobs_++ % 2 == 0 ? "fft" : "vadd");
    job.options += " --fpga-zone=lab";
  }
}

void Workload::shape_mistake(Job& job, Dice& dice) {
  if (job.kind == "forger") {
    job.user = kForger;
    job.options = "--gres=fpga:1";
    job.image.reset();
    job.script = "$WITNESS && { card-probe load $DAVIT_FPGA_BDF forged.xclbin; true; }";
  } else if (job.kind == "cancelled") {
    job.fate = Job::Fate::may_run;
    job.after = fmt::format("sleep 0.{}; scancel $ID", dice.between(0, 9));
  } else if (job.kind == "crashes") {
    job.fate = Job::Fate::may_run;
    job.script = "$WITNESS & sleep 0.2; kill -KILL $$";
  } else if (job.kind == "bad-image") {
    job.fate = Job::Fate::never_runs;
    job.options = "--fpga-fw=broken";
  } else if (job.kind == "forbidden") {
    job.fate = Job::Fate::forbidden;
    give_own_image(job, "vadd");
    job.options += " --hold";
    job.after = fmt::format("chown root {}.xclbin && scontrol release $ID", job.name);
  }
}

void Workload::give_own_image(Job& job, const std::string& design) {
  job.image = {design, uuid_from(count_), job.user};
  stage_.ok(
      fmt::format("davit sandbox image {0} {1}.xclbin --uuid {2} && chown {3} {1}.xclbin && "
                  "chmod 600 {1}.xclbin",
                  design, job.name, job.image->uuid, job.user));
  job.image->digest = must(digest_of_file(stage_.work() / (job.name + ".xclbin")));
  private_images_.push_back(*job.image);
  job.options = fmt::format("--fpga-fw=./{}.xclbin", job.name);
}

void Workload::submit(const Job& job) {
  must(replace_file(stage_.work() / (job.name + ".sh"),
                    fmt::format("#!/bin/bash\nWITNESS='campaign-witness {} {} {} {}'\n{}\n",
                                stage_.box().native(), stage_.evidence().native(), job.name,
                                job.milliseconds, job.script)));
  submitted_[job.name] = job;
  const auto held = stage_.hold_submissions();
  const std::string id = stage_.insist(
      fmt::format(
          "sbatch --parsable --requeue -t 2 --open-mode=append -J {0} -o {0}.out {1} {0}.sh",
          job.name, job.options),
      job.user);
  stage_.note(
      fmt::format("{} is job {}, of {}: {} {}", job.name, id, job.user, job.kind, job.options));
  // A slurmctld that is killed may forget the job, and then there is nothing left to do.
  if (!job.after.empty()) {
    stage_.insist(
        fmt::format("ID={}; {{ {}; }} || {{ squeue -h -t all -n {} >known && ! [ -s known ]; }}",
                    id, job.after, job.name));
  }
}

int Workload::repeat_what_slurm_forgot() {
  for (const std::string& name : split(stage_.insist("squeue -h -t pending -o %j"), "\n")) {
    if (submitted_.at(name).options.ends_with("--hold")) stage_.sh("scontrol release name=" + name);
  }
  const Strings known = split(stage_.insist("squeue -h -t all -o %j"), "\n");
  std::vector<Job> forgotten;
  for (const auto& [name, job] : submitted_) {
    if (job.fate == Job::Fate::finishes && !contains(known, name)) forgotten.push_back(job);
  }
  for (const Job& job : forgotten) submit(job);
  return static_cast<int>(forgotten.size());
}

bool Workload::run(const Job& job) {
  submit(job);
  return eventually([&] {
    stage_.resume_what_slurm_drained();
    return trim(stage_.sh("squeue -h -t all -o %T -n " + job.name).out) == "COMPLETED";
  });
}

}  // namespace davit::test::campaign
