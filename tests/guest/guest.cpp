#include "tests/guest/guest.h"

namespace davit::test {
namespace {

// Only there to end a failing test. On a busy machine a guest is ten times slower than usual.
constexpr Duration kPatience = 10min;

}  // namespace

Result<Finished> Guest::control(const std::string& verb, const Strings& arguments) const {
  Command command{{source_dir() / "sim/vm/guest", verb, folder_.path()}};
  std::ranges::copy(arguments, std::back_inserter(command.arguments));
  return run_command(command, now() + 2 * kPatience);
}

void Guest::up(const std::string& boards) {
  const Finished done = must(control("up", {boards}));
  if (done.status != 0) throw std::runtime_error("the guest did not come up: " + done.err);
}

void Guest::TearDown() {
  if (!path_exists(folder_ / "off")) {
    EXPECT_THAT(sh("sinfo -h -o %t").out, testing::ContainsRegex("^(idle|mix|alloc|comp)"));
    const std::string faults = sh("davit events -n 1000 --json | grep -B9 -A9 card_faulty").out;
    if (!expects_a_faulty_card) {
      EXPECT_EQ(faults, "");
    }
    if (HasFailure()) {
      fmt::print("{}", sh("squeue; davit card list; tail slurm-*.out; journalctl -n 80 -u davitd "
                          "-u davit-agent -u slurmd; dmesg | tail -n 40")
                           .out);
    }
  }
  std::ignore = control("down");
}

Finished Guest::sh(const std::string& command, const std::string& user) const {
  return must(control("run", {"setpriv", "--reuid", user, "--regid", user, "--init-groups", "env",
                              "--chdir=/srv/work", "bash", "-c", command}));
}

void Guest::write(const std::string& name, const std::string& content) const {
  ok(fmt::format("cat >.new <<'END OF FILE'\n{}\nEND OF FILE\nchmod 755 .new; mv .new {}", content,
                 name));
}

std::optional<std::string> Guest::read(const std::string& name) const {
  const Finished done = sh("cat " + name);
  return done.status == 0 ? std::optional(done.out) : std::nullopt;
}

void Guest::await(const std::string& what, const std::function<bool()>& condition) const {
  // Each look costs the guest much of a processor.
  await_despite_errors(what, condition, kPatience, 1500ms);
}

void Guest::power_cycle() const {
  const std::string boot_id = "cat /proc/sys/kernel/random/boot_id";
  const std::string before = ok(boot_id);
  sh("/etc/slurm/power-cycle");
  await("the next boot", [&] { return ok(boot_id) != before; });
  ok("systemctl start slurmd slurmctld davitd");
  await("the node", [&] { return node_field("n1", "%t") == "idle"; });
}

void Guest::configure_cards(const std::string& line) const {
  ok(fmt::format(R"(sed -i '/^\[cards]/a {}' /etc/davit/agent.toml; systemctl reload davit-agent)",
                 line));
}

Strings Guest::card_log(int card, const std::string& word) const {
  Strings lines = split(must(read_file(folder_ / fmt::format("card{}/log", card))), "\n");
  std::erase_if(lines, [&](const std::string& line) { return !line.starts_with(word); });
  return lines;
}

void Guest::set_card_file(int card, const std::string& name, const std::string& content) const {
  folder_.write(fmt::format("card{}/{}", card, name), content);
}

}  // namespace davit::test
