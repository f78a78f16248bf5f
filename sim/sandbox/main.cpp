#include <sys/stat.h>
#include <unistd.h>
#include <CLI/CLI.hpp>

#include "cli/framework/self_description.h"
#include "common/json.h"
#include "sim/image_builder.h"
#include "sim/sandbox/cards.h"
#include "sim/sandbox/lifecycle.h"

namespace davit::sim {
namespace {

using Action = std::function<Result<>()>;

std::vector<std::shared_ptr<Domain>> make_domains() {
  std::vector<std::shared_ptr<Domain>> parts;
#ifdef DAVIT_HAS_FPGA
  parts.push_back(make_fpga_domain());
#endif
#ifdef DAVIT_HAS_IB_QOS
  parts.push_back(make_ib_qos_domain());
#endif
#ifdef DAVIT_HAS_CKPT
  parts.push_back(make_ckpt_domain());
#endif
#ifdef DAVIT_HAS_RTC
  parts.push_back(make_rtc_domain());
#endif
  return parts;
}

class SandboxCommandLine {
 public:
  SandboxCommandLine() {
    app_.require_subcommand(1)->fallthrough();
    app_.add_flag("--json", json_, "Print JSON");
    add_up();
    add_on_sandbox("down", "Stop it all; the files stay", take_down);
    take_daemon(add_on_sandbox("kill", "Kill a daemon with SIGKILL",
                               [this](const Sandbox& box) { return kill_daemon(box, daemon_); }));
    take_daemon(add_on_sandbox("start", "Start a daemon again", [this](const Sandbox& box) {
      return start_daemon(box, Layout::of_this_program(), daemon_);
    }));
    add_on_sandbox("failover", "Kill the manager, and start it at its other address",
                   [](const Sandbox& box) { return fail_over(box, Layout::of_this_program()); });
    add_on_sandbox(
        "reboot", "Restart a node's processes and cards",
        [this](const Sandbox& box) { return reboot_node(box, Layout::of_this_program(), node_); })
        ->add_option("node", node_, "Such as n1")
        ->required();
    add_fault();
    take_load_time(
        add_on_sandbox("load-time", "Set how long every card takes to load an image",
                       [this](const Sandbox& box) { return set_load_time(box, load_time()); }),
        "time")
        ->required();
    CLI::App* exec =
        add_on_sandbox("exec", "Run a command on a node, as root and outside any job",
                       [this](const Sandbox& box) { return exec_on_node(box, node_, command_); });
    exec->add_option("node", node_, "Such as n1")->required();
    exec->add_option("command", command_, "Put -- before it")->required();
    exec->fallthrough(false);
    add_image();
  }

  int run(int argc, char** argv) {
    if (cli::describe_if_asked(app_, {argv + 1, argv + argc})) return 0;
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : 2;
    }
    const Result<> done = chosen_();
    if (!done) fmt::print(stderr, "davit sandbox: {}\n", done.error().message);
    return done ? 0 : 1;
  }

 private:
  CLI::App* add(const char* name, const char* help, Action action) {
    return app_.add_subcommand(name, help)->callback([this, action = std::move(action)] {
      chosen_ = action;
    });
  }

  CLI::App* add_as_root(const char* name, const char* help, Action action) {
    CLI::App* command = add(name, help, [action = std::move(action)]() -> Result<> {
      if (::geteuid() != 0)
        return fail("this needs root, for namespaces, cgroups and device files");
      return action();
    });
    command->add_option("dir", dir_, "The sandbox's folder")->required();
    return command;
  }

  CLI::App* add_on_sandbox(const char* name, const char* help,
                           std::function<Result<>(const Sandbox&)> action) {
    return add_as_root(name, help, [this, action = std::move(action)]() -> Result<> {
      Sandbox sandbox = TRY(Sandbox::load(dir_));
      sandbox.parts = plan_.parts;
      return action(sandbox);
    });
  }

  void take_daemon(CLI::App* command) {
    command
        ->add_option("daemon", daemon_,
                     "manager, slurmctld, power, agent:NODE, slurmd:NODE or node:NODE")
        ->required();
  }

  CLI::Option* take_load_time(CLI::App* command, const char* name) {
    return command->add_option(name, load_time_, "How long a load takes, such as 2s")
        ->check([](const std::string& text) {
          const auto parsed = parse_duration(text);
          return !parsed ? parsed.error().message : *parsed > 1h ? "at most 1h" : "";
        });
  }

  Duration load_time() const { return parse_duration(load_time_).value_or(0ms); }

  void add_up() {
    CLI::App* up =
        add_as_root("up", "Make a sandbox and start it", [this] { return up_and_tell(); });
    up->add_option("--nodes", plan_.nodes, "Nodes")
        ->check(CLI::Range(1, kMostNodes))
        ->capture_default_str();
    up->add_option("--cards", plan_.cards, "Cards on each")
        ->check(CLI::Range(0, kMostCards))
        ->capture_default_str();
    take_load_time(up, "--load-time")->capture_default_str();
    up->add_option("--cgroup", plan_.cgroup_version, "The cgroup version; by default the host's")
        ->check(CLI::Range(1, 2));
    up->add_option("--slurm-conf", slurm_conf_, "KEY=VALUE: a line for slurm.conf; may be repeated")
        ->allow_extra_args(false)
        ->check([](const std::string& line) {
          return contains(line, '=') ? "" : "expected KEY=VALUE";
        });
    up->add_flag("--accounting", plan_.with_accounting, "Run slurmdbd and MariaDB too");
    up->add_flag("!--without-davit", plan_.with_davit, "Only Slurm and the cards, for comparison");
  }

  Result<> up_and_tell() {
    plan_.dir = dir_;
    TRY(bring_up(plan_, Layout::of_this_program(), {load_time(), slurm_conf_}));
    const Sandbox up = TRY(Sandbox::load(dir_));
    const std::string env = up.dir / "env";
    fmt::print("{}\n",
               json_ ? to_text({{"env", env}, {"nodes", up.node_names()}}, 2)
                     : fmt::format("{} with {} each. To use them: . {}", counted(up.nodes, "node"),
                                   counted(up.cards, "card"), env));
    return {};
  }

  void add_fault() {
    CLI::App* fault = add_on_sandbox(
        "fault", "Break a card, or mend it",
        [this](const Sandbox& box) { return inject_fault(box, node_, card_, kind_); });
    fault->add_option("node", node_, "Such as n1")->required();
    fault->add_option("card", card_, "From 0")->required();
    fault->add_option("kind", kind_, "It replaces the card's earlier fault")
        ->check(CLI::IsMember({"load-fails", "hangs", "vanishes", "overheats", "trips",
                               "flash-fails", "flash-lies", "none"}))
        ->required();
  }

  void add_image() {
    CLI::App* image = add("image", "Write an xclbin for the simulated cards", [this] {
      if (other_shell_) recipe_.shell = kOtherShell;
      if (!banks_.empty()) recipe_.banks.clear();
      for (const char used : banks_) {
        const std::uint64_t size = kCardMemorySize / banks_.size();
        const std::size_t index = recipe_.banks.size();
        recipe_.banks.push_back({fmt::format("bank{}", index), index * size, size, used == '1'});
      }
      return build_image(recipe_).and_then(
          [&](const auto& bytes) { return replace_file(file_, bytes); });
    });
    image->add_option("design", recipe_.design, "vadd, matmul or fft; any other fails to load")
        ->required();
    image->add_option("file", file_, "Where to write it")->required();
    image->add_option("--kernel", recipe_.kernel, "The kernel's name; by default the design's");
    image->add_option("--uuid", recipe_.uuid, "The UUID that it claims");
    image->add_option("--padding", recipe_.padding, "Make it this many bytes larger")
        ->check(CLI::Range(0U, 2U << 30));
    image->add_option("--banks", banks_, "Which halves of the card's memory it uses")
        ->check(CLI::IsMember({"10", "01", "11"}));
    image->add_flag("--other-shell", other_shell_,
                    "For the shell that the cards do not start with");
  }

  CLI::App app_{"A private Slurm cluster with simulated FPGA cards", "davit sandbox"};
  Action chosen_;
  bool json_ = false;
  std::string dir_;
  Sandbox plan_{.parts = make_domains()};
  std::string load_time_ = format_duration(Tuning().load_time);
  Strings slurm_conf_;
  std::string banks_;
  std::string daemon_;
  std::string node_;
  int card_ = 0;
  std::string kind_;
  Strings command_;
  ImageRecipe recipe_;
  std::string file_;
  bool other_shell_ = false;
};

}  // namespace
}  // namespace davit::sim

int main(int argc, char** argv) try {
  ::umask(022);
  // Slurm's daemons and munge's tools are in sbin, which `su` leaves out of PATH.
  const char* path = std::getenv("PATH");
  ::setenv("PATH",
           fmt::format("{}:/usr/local/sbin:/usr/sbin", path != nullptr ? path : "/usr/bin").c_str(),
           1);
  return davit::sim::SandboxCommandLine().run(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "davit sandbox: %s\n", error.what());
  return 1;
}
