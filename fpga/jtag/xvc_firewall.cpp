#include "fpga/jtag/xvc_firewall.h"

#include <arpa/inet.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <map>

#include "common/os/subprocess.h"

namespace davit::fpga {
namespace {

// A server may listen on more addresses than the one that the agent uses.
std::string table_for(std::uint16_t port, const Strings& hosts) {
  constexpr const char* kRefuse = "reject with tcp reset";
  return fmt::format(
      "add table inet {0}\ndelete table inet {0}\ntable inet {0} {{\n"
      "  chain from_users {{\n"
      "    type filter hook output priority -200;\n"
      "    tcp dport {1} meta skuid != 0 fib daddr type local {3}\n"
      "    tcp dport {1} meta skuid != 0 ip daddr {{ {2} }} {3}\n"
      "  }}\n"
      "  chain from_other_hosts {{\n"
      "    type filter hook input priority -200;\n"
      "    tcp dport {1} iif != lo {3}\n"
      "  }}\n}}\n",
      xvc_table(port), port, join(hosts, ", "), kRefuse);
}

}  // namespace

std::vector<XvcAddress> read_xvc_servers(ConfigTable& root) {
  std::vector<XvcAddress> servers;
  for (std::vector<ConfigTable> tables :
       {root.table("drivers").tables("jtag"), root.tables("card_state")}) {
    for (ConfigTable& table : tables) {
      std::string text;
      table.read("xvc", text);
      const auto server = XvcAddress::parse(text);
      if (server && !contains(servers, *server)) servers.push_back(*server);
    }
  }
  return servers;
}

std::string xvc_table(std::uint16_t port) { return fmt::format("davit_xvc_{}", port); }

Result<> close_to_users(std::span<const XvcAddress> servers) {
  std::map<std::uint16_t, Strings> hosts;
  for (const XvcAddress& server : servers) hosts[server.port].push_back(server.host);
  std::string rules;
  for (const auto& [port, names] : hosts) rules += table_for(port, names);
  TRY(output_of({{"nft", rules}}, now() + 30s));
  return {};
}

bool is_open_to_users(const XvcAddress& server) {
  // A socket belongs to its creator's file system uid, which each thread has for itself.
  constexpr uid_t kNobody = 65534;
  const int dumpable = ::prctl(PR_GET_DUMPABLE);
  const int own = ::setfsuid(kNobody);
  const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ::setfsuid(own);
  ::prctl(PR_SET_DUMPABLE, dumpable);  // The change has turned core dumps off.
  const timeval patience{.tv_sec = 1};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
  sockaddr_in peer{.sin_family = AF_INET, .sin_port = htons(server.port)};
  ::inet_pton(AF_INET, server.host.c_str(), &peer.sin_addr);
  return ::connect(socket.get(), reinterpret_cast<sockaddr*>(&peer), sizeof peer) == 0;
}

}  // namespace davit::fpga
