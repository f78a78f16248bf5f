#include "tests/unit/ib_qos/private_fabric.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/os/layout.h"
#include "common/os/subprocess.h"

namespace davit::test {

Background::Background(const Strings& arguments, const Path& log) {
  const Fd output = must(open_file(log, O_WRONLY | O_CREAT | O_APPEND, 0644));
  const Fd input = must(open_file("/dev/null", O_RDONLY));
  std::vector<char*> words = exec_array(arguments);
  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(input.get(), STDIN_FILENO);
  ::dup2(output.get(), STDOUT_FILENO);
  ::dup2(output.get(), STDERR_FILENO);
  ::execvp(words[0], words.data());
  ::_exit(127);
}

Background::~Background() {
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Background::signal(int number) const { ::kill(pid_, number); }

PrivateFabric::PrivateFabric(std::string_view opensm_text, std::string_view topology,
                             std::string host)
    : sim_(scratch_ / "fabric"),
      host_(std::move(host)),
      program_{sim_.on_host(host_),
               {.opensm_conf = sim_.opensm_conf(), .state_dir = scratch_ / "state"}} {
  program_.command.push_back(Layout(build_dir()).private_file("davit-fabric"));
  must(sim_.create(topology, opensm_text));
  ibsim_.emplace(sim_.ibsim_command(), ibsim_log());
  if (!eventually([&] { return sim_.is_listening(); })) {
    throw std::runtime_error("ibsim did not start: " + must(read_file(ibsim_log())));
  }
  start_opensm();
}

void PrivateFabric::await_sweep_after(int sweeps) const {
  if (eventually([&] { return sim_.sweeps() > sweeps; }, 3min)) return;
  throw std::runtime_error("opensm did not sweep: " + must(read_file(scratch_ / "opensm.out")));
}

void PrivateFabric::start_opensm(const Strings& options) {
  const int sweeps = sim_.sweeps();
  Strings command = sim_.opensm_command(host_);
  command.insert(command.end(), options.begin(), options.end());
  opensm_.emplace(command, scratch_ / "opensm.out");
  await_sweep_after(sweeps);
}

void PrivateFabric::stop_opensm() {
  opensm_.reset();
  must(sim_.free_places_of_the_dead(ibsim_log()));
}

void PrivateFabric::load(std::string_view opensm_text) {
  const int sweeps = sim_.sweeps();
  must(replace_file(sim_.opensm_conf(), opensm_text));
  signal_opensm(SIGHUP);
  await_sweep_after(sweeps);
}

std::string PrivateFabric::run_tool(const Strings& arguments) const {
  Command command{sim_.on_host(host_)};
  command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
  return must(output_of(command, now() + 1min));
}

std::string PrivateFabric::smpquery(const Strings& arguments) const {
  Strings command{"/usr/sbin/smpquery", "-D"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return join(split(run_tool(command), " |"), " ");
}

ib::Subnet PrivateFabric::subnet() const {
  ib::Subnet subnet;
  // Lines such as: CA 2 1 0x0000000000100001 4x SDR - SW 1 1 0x0000000000200000 ( 'n1' - 'leaf0' )
  for (const std::string& line : split(run_tool({"/usr/sbin/ibnetdiscover", "-p"}), "\n")) {
    const Strings words = split(line, " ");
    const std::string node = split(line, "'").at(1);
    if (std::ranges::count(subnet, node, &ib::EndPort::node) > 0) continue;
    const bool adapter = words.at(0) == "CA";
    subnet.push_back({std::stoull(words.at(3), nullptr, 16),
                      adapter ? ib::NodeType::adapter : ib::NodeType::switch_node, node,
                      adapter ? 1 : 0, parse_integer<std::uint16_t>(words.at(1)).value(),
                      node == host_});
  }
  std::ranges::sort(subnet, {}, &ib::EndPort::guid);
  return subnet;
}

std::optional<int> PrivateFabric::saquery(const ib::PathQuery& query) const {
  std::string command = fmt::format("/usr/sbin/saquery -t 30000 -p --slid {} --dlid {}",
                                    query.source.lid, query.destination.lid);
  if (query.service_id) command += fmt::format(" --service_id {:#x}", *query.service_id);
  if (query.qos_class) command += fmt::format(" --qos_class {}", *query.qos_class);
  if (query.pkey) command += fmt::format(" --pkey {:#x}", *query.pkey | 0x8000);
  const Strings words = split(run_tool(split(command, " ")), ".\t\n");
  const auto sl = std::ranges::find(words, "sl");
  return sl == words.end() ? std::nullopt : std::optional(std::stoi(sl[1], nullptr, 16));
}

std::string paper_plain_tables() {
  std::string text;
  for (const char* kind : {"ca", "swe"}) {
    text += fmt::format(
        "qos_{0}_max_vls 15\n"
        "qos_{0}_high_limit 0\n"
        "qos_{0}_vlarb_high 0:4,1:0,2:0,3:0,4:0,5:0,6:0,7:0,8:0,9:0,10:0,11:0,12:0,13:0,14:0\n"
        "qos_{0}_vlarb_low 0:0,1:4,2:4,3:4,4:4,5:4,6:4,7:4,8:4,9:4,10:4,11:4,12:4,13:4,14:4\n"
        "qos_{0}_sl2vl 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7\n",
        kind);
  }
  return text;
}

std::string paper_tuned_tables() {
  return "qos_ca_max_vls 15\n"
         "qos_ca_high_limit 255\n"
         "qos_ca_vlarb_high 0:255\n"
         "qos_ca_vlarb_low 0:0,1:64,2:191,3:0,4:0,5:0,6:0,7:0\n"
         "qos_ca_sl2vl 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,7\n";
}

}  // namespace davit::test
