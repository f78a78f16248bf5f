#include "tests/cluster/cluster.h"

namespace davit::test {

bool has_cgroups(int version) {
  if (version == 1) return path_exists("/sys/fs/cgroup/devices/devices.list");
  return path_exists("/sys/fs/cgroup/cgroup.controllers") ||
         path_exists("/sys/fs/cgroup/unified/cgroup.controllers");
}

void Cluster::up(const std::string& options) {
  sandbox_ = std::make_unique<TestSandbox>(options);
  for (const Path file :
       {"tests/card-probe", "tests/module-probe", "tests/opencl-probe", "lib/libdavit.so.1"}) {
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

void Cluster::sandbox(const std::string& verb, const std::string& arguments) const {
  ok(fmt::format("davit sandbox {} $BOX {}", verb, arguments));
}

void Cluster::write(const std::string& name, const std::string& content) const {
  must(replace_file(work() / name, content, 0755));
}

std::optional<std::string> Cluster::read(const std::string& name) const {
  const Result<std::string> content = read_file(work() / name);
  return content ? std::optional(*content) : std::nullopt;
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
  await_despite_errors(what, condition, 60s, 0ms);
}

Strings Cluster::card_log(const std::string& node, int index) const {
  return split(must(read_file(box() / node / fmt::format("card{}/log", index))), "\n");
}

}  // namespace davit::test
