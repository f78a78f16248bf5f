#include "sim/ib_qos/simulated_fabric.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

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

Strings SimulatedFabric::opensm_command(const std::string& host) const {
  Strings command = on_host(host);
  // -d2 flushes the log. All of its files are named, so that none of this host's is read.
  command.insert(command.end(),
                 {"OSM_TMP_DIR=" + folder_.native(), "OSM_CACHE_DIR=" + folder_.native(),
                  DAVIT_OPENSM, "-F", opensm_conf(), "-f", folder_ / "opensm.log", "-d2", "-s", "0",
                  "-Y", folder_ / "qos-policy.conf", "-P", folder_ / "partitions.conf",
                  "--dump_files_dir", folder_});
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

}  // namespace davit::sim
