#include "tests/support/cluster_test.h"

#include <thread>

namespace davit::test {

void await_despite_errors(const std::string& what, const std::function<bool()>& condition,
                          Duration patience, Duration pause) {
  std::string last_error;
  const auto holds = [&] {
    try {
      if (condition()) return true;
    } catch (const std::exception& error) {
      last_error = error.what();
    }
    std::this_thread::sleep_for(pause);
    return false;
  };
  if (!eventually(holds, patience)) {
    throw std::runtime_error(fmt::format("gave up waiting for {}; {}", what, last_error));
  }
}

std::string ClusterTest::ok(const std::string& command, const std::string& user) const {
  const Finished done = sh(command, user);
  if (done.status != 0) throw std::runtime_error(command + " failed: " + done.out + done.err);
  return std::string(trim(done.out));
}

std::string ClusterTest::refused(const std::string& command, const std::string& user) const {
  const Finished done = sh(command, user);
  EXPECT_NE(done.status, 0) << command;
  return done.err + done.out;
}

Json ClusterTest::json(const std::string& command, const std::string& user) const {
  return Json::parse(ok(command + " --json", user));
}

int ClusterTest::submit(const std::string& options, const std::string& script,
                        const std::string& user) {
  const std::string name = fmt::format("job{}.sh", ++scripts_);
  write(name, "#!/bin/bash\n" + script + "\n");
  return std::stoi(
      ok(fmt::format("sbatch --parsable --open-mode=append {} {}", options, name), user));
}

int ClusterTest::occupy(const std::string& options, const std::string& script,
                        const std::string& user) {
  const int job = submit(options, script + R"(
touch ready-$SLURM_JOB_ID
until [ -e then-$SLURM_JOB_ID ]; do sleep .05; done
. ./then-$SLURM_JOB_ID)",
                         user);
  await(fmt::format("job {} to start", job),
        [&] { return read(fmt::format("ready-{}", job)).has_value(); });
  return job;
}

std::string ClusterTest::finish(int job, const std::string& then) const {
  write(fmt::format("then-{}", job), then);
  EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
  return output(job);
}

std::string ClusterTest::outcome(int job) const {
  std::string state;
  await(fmt::format("job {} to end", job), [&] {
    state = job_field(job, "%T");
    return state == "COMPLETED" || state == "FAILED" || state == "CANCELLED";
  });
  return state;
}

std::string ClusterTest::output(int job) const {
  return std::string(trim(read(fmt::format("slurm-{}.out", job)).value_or("")));
}

std::string ClusterTest::run(const std::string& options, const std::string& script,
                             const std::string& user) {
  const int job = submit(options, script, user);
  EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
  return output(job);
}

std::string ClusterTest::job_field(int job, const std::string& format) const {
  return ok(fmt::format("squeue -h -t all -j {} -o '{}'", job, format));
}

std::string ClusterTest::node_field(const std::string& node, const std::string& format) const {
  return ok(fmt::format("sinfo -hN -n {} -o '{}'", node, format));
}

Json ClusterTest::card(const std::string& name) const {
  const Strings parts = split(name, ":");
  return json("davit card list " + parts.at(0)).at(std::stoi(parts.at(1)));
}

void ClusterTest::await_card(const std::string& name, const std::string& state) const {
  await(name + " to be " + state, [&] { return card(name)["state"] == state; });
}

void ClusterTest::await_idle() const {
  await("the cluster to be idle", [&] {
    const auto unused = [](const Json& listed) {
      return listed["job"].is_null() && listed["state"] != "programming";
    };
    return ok("squeue -h").empty() && std::ranges::all_of(json("davit card list"), unused);
  });
}

int ClusterTest::total_loads() const {
  await_idle();
  int loads = 0;
  for (const Json& listed : json("davit card list")) loads += listed["loads"].get<int>();
  return loads;
}

}  // namespace davit::test
