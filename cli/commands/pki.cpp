#include "rpc/pki.h"
#include "cli/framework/manager_call.h"
#include "cli/framework/output.h"
#include "cli/framework/selection.h"
#include "common/hostlist.h"

namespace davit::cli {
namespace {

constexpr Duration kAuthorityLifetime = 24h * 365 * 20;
constexpr int kDefaultDays = 730;

Path credential_path(const Path& folder, const rpc::Identity& identity) {
  const std::string_view role = role_name(identity.role);
  return folder / (identity.name == role ? fmt::format("{}.pem", role)
                                         : fmt::format("{}-{}.pem", role, identity.name));
}

Duration credential_lifetime(const Arguments& arguments) {
  return 24h * (arguments.days > 0 ? arguments.days : kDefaultDays);
}

Result<rpc::Authority> read_authority(const Path& folder) {
  rpc::Authority authority;
  authority.certificate =
      TRY(about("no CA here (see: davit pki init)", read_file(folder / "ca.pem")));
  authority.key = TRY(read_file(folder / "ca.key"));
  return authority;
}

// Returns the manager's warnings.
Result<Strings> offer_to_agents(const Arguments& arguments, const Strings& certificates) {
  constexpr std::size_t kMostInACall = 250;
  Strings warnings;
  for (std::size_t done = 0; done < certificates.size(); done += kMostInACall) {
    const Strings some(certificates.begin() + done,
                       certificates.begin() + std::min(done + kMostInACall, certificates.size()));
    const Json answer = TRY(call_manager(arguments, "pki.renew", {{"certificates", some}}));
    for (const Json& warning : answer.at("warnings")) warnings.push_back(warning);
  }
  return warnings;
}

std::string credential_cell(const Json& value) {
  if (value.is_number())
    return format_time(WallTime(std::chrono::seconds(value.get<std::int64_t>())));
  return value.is_null() ? "" : value.get<std::string>();
}

Result<> write_credentials(const Arguments& arguments, const rpc::Authority& authority,
                           const std::vector<rpc::Identity>& identities, Strings written) {
  const Duration lifetime = credential_lifetime(arguments);
  Strings warnings;
  for (const rpc::Identity& identity : identities) {
    const Path path = credential_path(arguments.folder, identity);
    const std::string credential = TRY(rpc::issue_credential(authority, identity, lifetime));
    const auto old = read_file(path).and_then(rpc::describe_certificate);
    if (old && old->expires > wall_now() && identity.role != rpc::Role::manager) {
      warnings.push_back(fmt::format(
          "the earlier credential of {} lasts until {}, unless revoked: davit pki revoke {}",
          identity.name, format_time(old->expires), old->key));
    }
    TRY(replace_file(path, credential, 0600, Survives::power_loss));
    written.push_back(path);
  }
  print_change(arguments, join(written, "\n"), {{"files", written}}, warnings);
  return {};
}

}  // namespace

Result<> init_pki(const Arguments& arguments) {
  const Path folder = arguments.folder;
  const Path key = folder / "ca.key";
  const Path certificate = folder / "ca.pem";
  const std::vector<rpc::Identity> identities{{rpc::Role::manager, "manager"},
                                              {rpc::Role::admin, "admin"}};
  for (const Path& path : {key, certificate, credential_path(folder, identities[0]),
                           credential_path(folder, identities[1])}) {
    if (path_exists(path)) {
      return fail("{} exists; a new CA would shut out every credential of the old one",
                  path.native());
    }
  }
  TRY(make_folder(folder));
  const rpc::Authority authority = TRY(rpc::create_authority(kAuthorityLifetime));
  TRY(replace_file(key, authority.key, 0600, Survives::power_loss));
  TRY(replace_file(certificate, authority.certificate, 0644, Survives::power_loss));
  return write_credentials(arguments, authority, identities, {key, certificate});
}

Result<> issue_credentials(const Arguments& arguments) {
  const Path folder = arguments.folder;
  const rpc::Authority authority = TRY(read_authority(folder));
  std::vector<rpc::Identity> identities;
  for (const std::string& name : TRY(parse_nodes(arguments.nodes))) {
    identities.push_back({rpc::parse_role(arguments.role).value(), name});
    const Path path = credential_path(folder, identities.back());
    if (!arguments.force && path_exists(path)) {
      return fail("{} exists; add --force to replace it", path.native());
    }
  }
  return write_credentials(arguments, authority, identities, {});
}

Result<> renew_credentials(const Arguments& arguments) {
  const rpc::Authority authority = TRY(read_authority(arguments.folder));
  const rpc::Role role = rpc::parse_role(arguments.role).value();
  Strings files;
  Strings certificates;
  Strings credentials;
  for (const std::string& name : TRY(parse_nodes(arguments.nodes))) {
    const std::string file = credential_path(arguments.folder, {role, name});
    const std::string old = TRY(read_file(file));
    const std::string certificate =
        TRY(about(file, rpc::renew_certificate(authority, old, credential_lifetime(arguments))));
    const std::string credential = TRY(about(file, rpc::with_certificate(old, certificate)));
    // Agents take only a later certificate, so an earlier one would never come into force.
    const WallTime end = TRY(rpc::expiry_of(old));
    if (TRY(rpc::expiry_of(certificate)) < end) {
      return fail("{} lasts until {} already; give more --days", file, format_time(end));
    }
    files.push_back(file);
    certificates.push_back(certificate);
    credentials.push_back(credential);
  }
  // Before the files, so that a manager that is down leaves them as they were.
  Strings warnings;
  if (role == rpc::Role::agent) warnings = TRY(offer_to_agents(arguments, certificates));
  for (std::size_t i = 0; i < files.size(); ++i) {
    TRY(replace_file(files[i], credentials[i], 0600, Survives::power_loss));
  }
  const std::string next = role == rpc::Role::agent
                               ? "the agents fetch theirs by themselves; see: davit pki list"
                               : "copy " + join(files, ", ") + " to where it is used";
  print_change(arguments, fmt::format("renewed {}; {}", counted(files.size(), "credential"), next),
               {{"files", files}}, warnings);
  return {};
}

Result<> revoke_credentials(const Arguments& arguments) {
  Strings keys;
  Strings certificates;
  for (const std::string& given : arguments.files) {
    if (rpc::is_key_id(given) && !path_exists(given)) {
      keys.push_back(given);
      continue;
    }
    const std::string pem =
        TRY(about("expected a file, or a key from davit pki list", read_file(given)));
    TRY(about(given, rpc::describe_certificate(pem)));
    certificates.push_back(TRY(rpc::certificate_in(pem)));
  }
  const Json answer = TRY(
      call_manager(arguments, "pki.revoke",
                   {{"keys", keys}, {"certificates", certificates}, {"reason", arguments.reason}}));
  print_change(arguments, "revoked " + join(answer.at("keys"), ", "), {{"keys", answer.at("keys")}},
               answer.at("warnings"));
  return {};
}

Result<> list_credentials(const Arguments& arguments) {
  std::vector<Json> rows = TRY(call_manager(arguments, "pki.list", {})).at("credentials");
  std::ranges::sort(rows, [](const Json& a, const Json& b) {
    if (a.at("role") != b.at("role")) return a.at("role") < b.at("role");
    return host_less(credential_cell(a.at("name")), credential_cell(b.at("name")));
  });
  if (arguments.json) {
    print_json(rows);
    return {};
  }
  Table table({"ROLE", "NAME", "KEY", "STATE", "EXPIRES", "LAST_SEEN", "REASON"});
  for (const Json& row : rows) {
    Strings cells;
    for (const char* member : {"role", "name", "key", "state", "expires", "last_seen", "reason"}) {
      cells.push_back(credential_cell(row.at(member)));
    }
    table.add(std::move(cells));
  }
  table.print(arguments);
  return {};
}

}  // namespace davit::cli
