#include "tests/cluster/cluster.h"

namespace davit::test {

void Cluster::up(const std::string& options) {
  sandbox_ = std::make_unique<TestSandbox>(options);
  for (const Path file : {"tests/card-probe", "tests/module-probe", "lib/libdavit.so.1"}) {
    std::filesystem::copy_file(build_dir() / file, box() / "bin" / file.filename());
  }
}

void Cluster::TearDown() {
  if (!sandbox_) return;
  for (const std::string& line : split(sh("sinfo -hN -o '%N %t %f %G %E'").out, "\n")) {
    EXPECT_THAT(line, testing::ContainsRegex("(odd|even).* .*gpu:1"));
    // 24.11 keeps the reason of a node that is back in service.
    EXPECT_THAT(line, testing::AnyOf(
                          testing::ContainsRegex("^[^ ]+ (idle|mix|alloc) "),
                          testing::ContainsRegex(" (none|davit: .*|by hand( : reboot issued)?)$")));
  }
  EXPECT_EQ(sh("grep -h -A40 'Sanitizer\\|runtime error' $BOX/log/*").out, "");
  if (HasFailure())
    fmt::print(
        "{}",
        sh("squeue; davit card list; cd $BOX/log; tail -n 25 [mn]*.log agent-n* head.log").out);
}

Finished Cluster::sh(const std::string& command, const std::string& user) const {
  return sandbox_->sh(command, user);
}

std::string Cluster::ok(const std::string& command, const std::string& user) const {
  const Finished done = sh(command, user);
  if (done.status != 0) throw std::runtime_error(command + " failed: " + done.out + done.err);
  return std::string(trim(done.out));
}

std::string Cluster::refused(const std::string& command, const std::string& user) const {
  const Finished done = sh(command, user);
  EXPECT_NE(done.status, 0) << command;
  return done.err + done.out;
}

Json Cluster::json(const std::string& command, const std::string& user) const {
  return Json::parse(ok(command + " --json", user));
}

void Cluster::sandbox(const std::string& verb, const std::string& arguments) const {
  ok(fmt::format("davit sandbox {} $BOX {}", verb, arguments));
}

void Cluster::write(const std::string& name, const std::string& content) const {
  must(replace_file(work() / name, content, 0755));
}

void Cluster::edit(const std::string& name, const std::string& sed_script) const {
  // Slurm reads job_submit.lua again only if its time, in whole seconds, has gone forward.
  ok(fmt::format("f=$BOX/etc/{}; t=$(stat -c %Y $f); sed -i '{}' $f; touch -d @$((t + 100)) $f",
                 name, sed_script));
}

void Cluster::reload(const std::string& process) const {
  const auto reloads = [&] {
    return sh(fmt::format("grep -c 'the.* configuration' $BOX/log/{}.log", process)).out;
  };
  const std::string before = reloads();
  ok(fmt::format("kill -HUP $(cut -d' ' -f1 $BOX/run/{}.pid)", process));
  await(process + " to reload", [&] { return reloads() != before; });
}

void Cluster::await(const std::string& what, const std::function<bool()>& condition) const {
  if (!eventually(condition)) throw std::runtime_error("gave up waiting for " + what);
}

int Cluster::submit(const std::string& options, const std::string& script,
                    const std::string& user) {
  const std::string name = fmt::format("job{}.sh", ++scripts_);
  write(name, "#!/bin/bash\n" + script + "\n");
  return std::stoi(
      ok(fmt::format("sbatch --parsable --open-mode=append {} {}", options, name), user));
}

int Cluster::occupy(const std::string& options, const std::string& script,
                    const std::string& user) {
  const int job = submit(options, script + R"(
touch ready-$SLURM_JOB_ID
until [ -e then-$SLURM_JOB_ID ]; do sleep .05; done
. ./then-$SLURM_JOB_ID)",
                         user);
  await(fmt::format("job {} to start", job),
        [&] { return path_exists(work() / fmt::format("ready-{}", job)); });
  return job;
}

std::string Cluster::finish(int job, const std::string& then) const {
  write(fmt::format("then-{}", job), then);
  EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
  return output(job);
}

std::string Cluster::outcome(int job) const {
  std::string state;
  await(fmt::format("job {} to end", job), [&] {
    state = job_field(job, "%T");
    return state == "COMPLETED" || state == "FAILED" || state == "CANCELLED";
  });
  return state;
}

std::string Cluster::output(int job) const {
  return std::string(trim(read_file(work() / fmt::format("slurm-{}.out", job)).value_or("")));
}

std::string Cluster::run(const std::string& options, const std::string& script,
                         const std::string& user) {
  const int job = submit(options, script, user);
  EXPECT_EQ(outcome(job), "COMPLETED") << output(job);
  return output(job);
}

std::string Cluster::job_field(int job, const std::string& format) const {
  return ok(fmt::format("squeue -h -t all -j {} -o '{}'", job, format));
}

std::string Cluster::node_field(const std::string& node, const std::string& format) const {
  return ok(fmt::format("sinfo -hN -n {} -o '{}'", node, format));
}

Json Cluster::card(const std::string& name) const {
  const Strings parts = split(name, ":");
  return json("davit card list " + parts.at(0)).at(std::stoi(parts.at(1)));
}

void Cluster::await_card(const std::string& name, const std::string& state) const {
  await(name + " to be " + state, [&] { return card(name)["state"] == state; });
}

void Cluster::await_idle() const {
  await("the cluster to be idle", [&] {
    const auto unused = [](const Json& listed) {
      return listed["job"].is_null() && listed["state"] != "programming";
    };
    return ok("squeue -h").empty() && std::ranges::all_of(json("davit card list"), unused);
  });
}

int Cluster::total_loads() const {
  await_idle();
  int loads = 0;
  for (const Json& listed : json("davit card list")) loads += listed["loads"].get<int>();
  return loads;
}

Strings Cluster::card_log(const std::string& node, int index) const {
  return split(must(read_file(box() / node / fmt::format("card{}/log", index))), "\n");
}

}  // namespace davit::test
