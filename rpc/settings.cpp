#include "rpc/settings.h"

#include "rpc/pki.h"

namespace davit::rpc {

void read_tls(ConfigTable& root, TlsFiles& files) {
  ConfigTable tls = root.table("tls");
  tls.read("ca", files.ca);
  tls.read("credential", files.credential);
}

void read_address(ConfigTable& table, std::string_view key, std::string& address) {
  std::string given = address;
  table.read(key, given);
  if (given == address) return;
  const auto colon = given.rfind(':');
  const bool has_port = colon != std::string::npos && !given.ends_with(']');
  const std::string host = given.substr(0, has_port ? colon : given.size());
  const auto port = has_port ? parse_integer<std::uint16_t>(given.substr(colon + 1))
                             : std::optional<std::uint16_t>(kDefaultPort);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (host.empty() || !port || *port == 0 ||
      host.find_first_of(bracketed ? "/ " : "/ :") != std::string::npos) {
    table.check(key, fail(R"(expected HOST or HOST:PORT, such as "head:{}")", kDefaultPort));
    return;
  }
  address = fmt::format("{}:{}", host, *port);
}

Result<Credentials> load_credentials(const TlsFiles& files) {
  Credentials loaded;
  loaded.credential = TRY(read_file(files.credential));
  loaded.ca = TRY(read_file(files.ca));
  loaded.identity =
      TRY(about(files.credential.native(), check_credential(loaded.credential, loaded.ca)));
  return loaded;
}

Result<Credentials> load_credentials(const TlsFiles& files, Role role) {
  Credentials loaded = TRY(load_credentials(files));
  if (loaded.identity.role != role) {
    return fail(ErrorKind::denied, "{} is for the role {}, not {}; see: davit pki issue",
                files.credential.native(), role_name(loaded.identity.role), role_name(role));
  }
  return loaded;
}

}  // namespace davit::rpc
