#pragma once

#include "common/config.h"
#include "rpc/identity.h"

namespace davit::rpc {

inline constexpr int kDefaultPort = 7410;

// The [tls] table of every configuration file.
struct TlsFiles {
  Path ca = "/etc/davit/ca.pem";
  Path credential;
  bool operator==(const TlsFiles&) const = default;
};

void read_tls(ConfigTable& root, TlsFiles& files);
// Reads HOST or HOST:PORT, and adds the default port.
void read_address(ConfigTable& table, std::string_view key, std::string& address);
// One such address, or a list of them.
void read_addresses(ConfigTable& table, std::string_view key, Strings& addresses);

inline constexpr int kManagerMetricsPort = 7411;
inline constexpr int kAgentMetricsPort = 7412;

// Reads `listen` of the [metrics] table as HOST or HOST:PORT.
void read_metrics_address(ConfigTable& root, int default_port, std::string& address);

struct Credentials {
  std::string ca;
  std::string credential;
  Identity identity;
};

Result<Credentials> load_credentials(const TlsFiles& files);
// Also fails if they are not for `role`.
Result<Credentials> load_credentials(const TlsFiles& files, Role role);

}  // namespace davit::rpc
