#include "sim/ib_qos/simulated_fabric.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <thread>

#include "common/clock.h"
#include "common/sha256.h"

namespace davit::sim {

std::string fat_tree(int hosts, int hosts_a_leaf, int spines) {
  const int leaves = (hosts + hosts_a_leaf - 1) / hosts_a_leaf;
  std::string text;
  for (int host = 0; host < hosts; ++host) {
    text += fmt::format("Hca 1 \"n{}\"\n[1] \"leaf{}\"[{}]\n\n", host + 1, host / hosts_a_leaf,
                        host % hosts_a_leaf + 1);
  }
  for (int leaf = 0; leaf < leaves; ++leaf) {
    text += fmt::format("Switch {} \"leaf{}\"\n", hosts_a_leaf + spines, leaf);
    for (int port = 1; port <= hosts_a_leaf && leaf * hosts_a_leaf + port <= hosts; ++port) {
      text += fmt::format("[{}] \"n{}\"[1]\n", port, leaf * hosts_a_leaf + port);
    }
    for (int spine = 0; spine < spines; ++spine) {
      text += fmt::format("[{}] \"spine{}\"[{}]\n", hosts_a_leaf + spine + 1, spine, leaf + 1);
    }
    text += "\n";
  }
  for (int spine = 0; spine < spines; ++spine) {
    text += fmt::format("Switch {} \"spine{}\"\n", leaves, spine);
    for (int leaf = 0; leaf < leaves; ++leaf) {
      text += fmt::format("[{}] \"leaf{}\"[{}]\n", leaf + 1, leaf, hosts_a_leaf + spine + 1);
    }
    text += "\n";
  }
  return text;
}

Result<> SimulatedFabric::create(std::string_view topology, std::string_view opensm_text) const {
  if (!path_exists(DAVIT_UMAD2SIM)) {
    return fail(ErrorKind::not_found, "{} is missing; install ibsim-utils", DAVIT_UMAD2SIM);
  }
  // Each client makes its /sys in its working folder.
  TRY(make_folder(folder_ / "clients"));
  if (::mkfifo(console().c_str(), 0600) != 0)
    return fail_errno("cannot create {}", console().native());
  TRY(replace_file(folder_ / "topology", topology));
  // For a build under AddressSanitizer, which finds ibsim's own mistakes.
  TRY(replace_file(folder_ / "asan.supp", "interceptor_via_lib:libumad2sim.so\n"));
  TRY(replace_file(folder_ / "lsan.supp", "leak:libumad2sim.so\n"));
  return replace_file(opensm_conf(), opensm_text);
}

std::string SimulatedFabric::socket_name() const {
  Sha256 digest;
  digest.add(folder_.native());
  return "davit-" + digest.finish().substr(0, 12);
}

// With its console at the end of a file, ibsim would spin; so it holds both ends of the FIFO.
Strings SimulatedFabric::ibsim_command() const {
  return {"env",
          "IBSIM_SOCKNAME=" + socket_name(),
          "sh",
          "-c",
          R"(exec ibsim -s -N 4096 -S 1024 -P 65536 "$0" <>"$1")",
          folder_ / "topology",
          console()};
}

Strings SimulatedFabric::on_host(const std::string& host) const {
  Strings command{"env",
                  "-u",
                  "IBSIM_SERVER_NAME",
                  "-u",
                  "SIM_HOST",
                  "-C",
                  folder_ / "clients",
                  "IBSIM_SOCKNAME=" + socket_name(),
                  std::string("LD_PRELOAD=") + DAVIT_UMAD2SIM,
                  fmt::format("ASAN_OPTIONS=verify_asan_link_order=0:suppressions={}/asan.supp",
                              folder_.native()),
                  fmt::format("LSAN_OPTIONS=suppressions={}/lsan.supp", folder_.native())};
  if (!host.empty()) command.push_back("SIM_HOST=" + host);
  return command;
}

Strings SimulatedFabric::opensm_command(const std::string& host, const std::string& name) const {
  Strings command = on_host(host);
  // -d2 flushes the log. All of its files are named, so that none of this host's is read.
  command.insert(command.end(),
                 {"OSM_TMP_DIR=" + folder_.native(), "OSM_CACHE_DIR=" + folder_.native(),
                  DAVIT_OPENSM, "-F", folder_ / (name + ".conf"), "-f", folder_ / (name + ".log"),
                  "-d2", "-s", "0", "-Y", folder_ / "qos-policy.conf", "-P",
                  folder_ / "partitions.conf", "--dump_files_dir", folder_});
  return command;
}

bool SimulatedFabric::is_listening() const {
  return read_file("/proc/net/unix").value_or("").find("@" + socket_name() + ":out9") !=
         std::string::npos;
}

int SimulatedFabric::sweeps() const {
  const std::string log = read_file(folder_ / "opensm.log").value_or("");
  int count = 0;
  for (auto at = log.find("SUBNET UP"); at != std::string::npos;
       at = log.find("SUBNET UP", at + 1)) {
    ++count;
  }
  return count;
}

// ibsim waits on the descriptor but reads through stdio, so it must get one line at a time.
Result<> SimulatedFabric::tell(std::string_view line) const {
  const Fd fifo = TRY(about("ibsim is not running", open_file(console(), O_WRONLY | O_NONBLOCK)));
  TRY(write_all(fifo, fmt::format("{}\n", line)));
  const Instant deadline = now() + 30s;
  for (int unread = 0; ::ioctl(fifo.get(), FIONREAD, &unread) == 0 && unread > 0;) {
    if (now() > deadline) return fail(ErrorKind::timeout, "ibsim does not read its console");
    std::this_thread::sleep_for(1ms);
  }
  return {};
}

Result<SimulatedFabric::Clients> SimulatedFabric::attached(const Path& ibsim_log) const {
  const Fd log = TRY(open_file(ibsim_log, O_RDONLY));
  ::lseek(log.get(), 0, SEEK_END);
  TRY(tell("Attached"));
  TRY(tell("#"));  // Once this is read, the list has been printed.
  // Lines such as: Client 0: pid 123 connected at "n1" port 0x100001, lid 1, qp 0 SM
  const Strings words = split(TRY(read_rest(log)), " :\n");
  Clients clients;
  for (std::size_t i = 0; i + 3 < words.size(); ++i) {
    const auto place = parse_integer<int>(words[i + 1]);
    const auto pid = parse_integer<pid_t>(words[i + 3]);
    if (words[i] == "Client" && words[i + 2] == "pid" && place && pid) clients[*place] = *pid;
  }
  return clients;
}

Result<> SimulatedFabric::free_places_of_the_dead(const Path& ibsim_log) const {
  Clients dead = TRY(attached(ibsim_log));
  const std::string sockets = TRY(read_file("/proc/net/unix"));
  std::erase_if(dead, [&](const auto& client) {
    return sockets.find(fmt::format("@{}:in{}@", socket_name(), client.second)) !=
           std::string::npos;
  });
  if (dead.empty()) return {};
  // One that has just left in order is not listed again, and its place may be another's by now.
  for (const auto& [place, pid] : TRY(attached(ibsim_log))) {
    if (!dead.contains(place) || dead[place] != pid) continue;
    TRY(tell(fmt::format("X {}", place)));
    std::error_code ignored;
    std::filesystem::remove_all(folder_ / fmt::format("clients/sys-{}", pid), ignored);
  }
  return {};
}

}  // namespace davit::sim
