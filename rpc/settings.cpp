#include "rpc/settings.h"

#include "rpc/pki.h"

namespace davit::rpc {
namespace {

Result<std::string> with_port(const std::string& given) {
  const auto colon = given.rfind(':');
  const bool has_port = colon != std::string::npos && !given.ends_with(']');
  const std::string host = given.substr(0, has_port ? colon : given.size());
  const auto port = has_port ? parse_integer<std::uint16_t>(given.substr(colon + 1))
                             : std::optional<std::uint16_t>(kDefaultPort);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (host.empty() || !port || *port == 0 ||
      host.find_first_of(bracketed ? "/ ," : "/ ,:") != std::string::npos) {
    return fail(R"(expected HOST or HOST:PORT, such as "head:{}")", kDefaultPort);
  }
  return fmt::format("{}:{}", host, *port);
}

}  // namespace

void read_tls(ConfigTable& root, TlsFiles& files) {
  ConfigTable tls = root.table("tls");
  tls.read("ca", files.ca);
  tls.read("credential", files.credential);
}

void read_address(ConfigTable& table, std::string_view key, std::string& address) {
  std::string given = address;
  table.read(key, given);
  if (given == address) return;
  table.check(key, with_port(given).map([&](const std::string& whole) { address = whole; }));
}

void read_metrics_address(ConfigTable& root, int default_port, std::string& address) {
  ConfigTable table = root.table("metrics");
  std::string given;
  table.read("listen", given);
  if (given.empty()) return;
  const auto colon = given.ends_with(']') ? std::string::npos : given.rfind(':');
  const std::string host = given.substr(0, colon);
  const auto port = colon == std::string::npos
                        ? std::optional<std::uint16_t>(default_port)
                        : parse_integer<std::uint16_t>(given.substr(colon + 1));
  // The web server has a syntax of its own, which must not show through.
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  const bool plain =
      std::ranges::all_of(bracketed ? host.substr(1, host.size() - 2) : host, [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' ||
               letter == (bracketed ? ':' : '-');
      });
  const bool is_number = parse_integer<std::uint64_t>(host).has_value();
  if (host.empty() || !plain || is_number || !port || *port == 0) {
    table.check("listen",
                fail(R"(expected HOST or HOST:PORT, such as "127.0.0.1:{}")", default_port));
    return;
  }
  address = fmt::format("{}:{}", host, *port);
}

void read_addresses(ConfigTable& table, std::string_view key, Strings& addresses) {
  constexpr std::size_t kMostAddresses = 8;
  // No address is a line break, so an absent key can be told from an empty one.
  const Strings absent{"\n"};
  Strings given = absent;
  if (table.is_list(key)) {
    table.read(key, given);
  } else {
    table.read(key, given[0]);
  }
  if (given == absent) return;
  if (given.empty() || given.size() > kMostAddresses) {
    table.check(key, fail("expected 1 to {} addresses", kMostAddresses));
    return;
  }
  addresses.clear();
  for (const std::string& one : given) {
    table.check(key,
                with_port(one).map([&](const std::string& whole) { addresses.push_back(whole); }));
  }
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
