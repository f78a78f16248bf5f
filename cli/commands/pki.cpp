#include "rpc/pki.h"
#include "cli/commands/commands.h"
#include "cli/commands/shared_options.h"
#include "cli/framework/client.h"
#include "cli/framework/output.h"
#include "cli/framework/selection.h"
#include "common/hostlist.h"
#include "davit/v1/pki.grpc.pb.h"

namespace davit::cli {
namespace {

constexpr Duration kAuthorityLifetime = 24h * 365 * 20;
using PkiStub = v1::PkiService::Stub;

Path credential_path(const Path& folder, const rpc::Identity& identity) {
  const std::string_view role = role_name(identity.role);
  return folder / (identity.name == role ? fmt::format("{}.pem", role)
                                         : fmt::format("{}-{}.pem", role, identity.name));
}

struct AuthorityOptions {
  std::string folder;
  int days = 730;

  void declare(const CommandSpec& command) {
    command.option("folder", folder, "The CA's folder").required();
    command.option("--days", days, "Lifetime of the credentials [730]").within(1, 3650);
  }
  Duration lifetime() const { return 24h * days; }
};

struct HolderOptions {
  std::string role;
  Strings names;

  void declare(const CommandSpec& command) {
    command.option("role", role, "Whose they are").one_of({"agent", "admin", "manager"}).required();
    take_nodes(command, names, "names").required();
  }
};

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
    v1::OfferRenewalsRequest request;
    const auto some =
        std::span(certificates).subspan(done, std::min(kMostInACall, certificates.size() - done));
    request.mutable_certificates()->Assign(some.begin(), some.end());
    const auto answer = TRY(call_as_admin(arguments, &PkiStub::OfferRenewals, request));
    warnings.insert(warnings.end(), answer.warnings().begin(), answer.warnings().end());
  }
  return warnings;
}

Json credential_json(const v1::Credential& row) {
  return {{"key", row.key()},
          {"role", null_if_empty(row.role())},
          {"name", null_if_empty(row.name())},
          {"state", row.state()},
          {"expires", row.has_expires() ? Json(row.expires() / 1000) : Json()},
          {"last_seen", row.has_last_seen() ? Json(row.last_seen() / 1000) : Json()},
          {"revoked_by", row.has_revoked_by() ? Json(row.revoked_by()) : Json()},
          {"reason", null_if_empty(row.reason())}};
}

Result<> write_credentials(const Arguments& arguments, const AuthorityOptions& ca,
                           const rpc::Authority& authority,
                           const std::vector<rpc::Identity>& identities, Strings written) {
  const Duration lifetime = ca.lifetime();
  Strings warnings;
  for (const rpc::Identity& identity : identities) {
    const Path path = credential_path(ca.folder, identity);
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

struct InitPki {
  AuthorityOptions ca;

  void declare(const CommandSpec& command) { ca.declare(command); }

  Result<> run(const Arguments& arguments) const {
    const Path folder = ca.folder;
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
    return write_credentials(arguments, ca, authority, identities, {key, certificate});
  }
};

struct IssueCredentials {
  AuthorityOptions ca;
  HolderOptions holders;
  bool force = false;

  void declare(const CommandSpec& command) {
    ca.declare(command);
    holders.declare(command);
    command.flag("--force", force, "Replace credentials that exist");
  }

  Result<> run(const Arguments& arguments) const {
    const Path folder = ca.folder;
    const rpc::Authority authority = TRY(read_authority(folder));
    std::vector<rpc::Identity> identities;
    for (const std::string& name : TRY(parse_nodes(holders.names))) {
      identities.push_back({rpc::parse_role(holders.role).value(), name});
      const Path path = credential_path(folder, identities.back());
      if (!force && path_exists(path)) {
        return fail("{} exists; add --force to replace it", path.native());
      }
    }
    return write_credentials(arguments, ca, authority, identities, {});
  }
};

struct RenewCredentials {
  AuthorityOptions ca;
  HolderOptions holders;

  void declare(const CommandSpec& command) {
    ca.declare(command);
    holders.declare(command);
  }

  Result<> run(const Arguments& arguments) const {
    const rpc::Authority authority = TRY(read_authority(ca.folder));
    const rpc::Role role = rpc::parse_role(holders.role).value();
    Strings files;
    Strings certificates;
    Strings credentials;
    for (const std::string& name : TRY(parse_nodes(holders.names))) {
      const std::string file = credential_path(ca.folder, {role, name});
      const std::string old = TRY(read_file(file));
      const std::string certificate =
          TRY(about(file, rpc::renew_certificate(authority, old, ca.lifetime())));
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
    print_change(arguments,
                 fmt::format("renewed {}; {}", counted(files.size(), "credential"), next),
                 {{"files", files}}, warnings);
    return {};
  }
};

struct RevokeCredentials {
  Strings credentials;
  std::string reason;

  void declare(const CommandSpec& command) {
    command.option("credentials", credentials, "Each a file, or a key from pki list").required();
    command.option("--reason", reason, "Why, for the event log");
  }

  Result<> run(const Arguments& arguments) const {
    v1::RevokeKeysRequest request;
    request.set_reason(printable(reason));
    for (const std::string& given : credentials) {
      if (rpc::is_key_id(given) && !path_exists(given)) {
        request.add_keys(given);
        continue;
      }
      const std::string pem =
          TRY(about("expected a file, or a key from davit pki list", read_file(given)));
      TRY(about(given, rpc::describe_certificate(pem)));
      request.add_certificates(TRY(rpc::certificate_in(pem)));
    }
    const auto answer = TRY(call_as_admin(arguments, &PkiStub::RevokeKeys, request));
    const Strings keys = to_strings(answer.keys());
    print_change(arguments, "revoked " + join(keys, ", "), {{"keys", keys}},
                 to_strings(answer.warnings()));
    return {};
  }
};

Result<> list_credentials(const Arguments& arguments) {
  const auto answer =
      TRY(call_as_admin(arguments, &PkiStub::ListCredentials, v1::ListCredentialsRequest()));
  std::vector<v1::Credential> rows(answer.credentials().begin(), answer.credentials().end());
  std::ranges::sort(rows, [](const v1::Credential& a, const v1::Credential& b) {
    return a.role() != b.role() ? a.role() < b.role() : host_less(a.name(), b.name());
  });
  const auto time_cell = [](std::int64_t ms) {
    return ms == 0 ? "" : format_time(from_unix_ms(ms));
  };
  Json json = Json::array();
  Table table({"ROLE", "NAME", "KEY", "STATE", "EXPIRES", "LAST_SEEN", "REASON"});
  for (const v1::Credential& row : rows) {
    json.push_back(credential_json(row));
    table.add({row.role(), row.name(), row.key(), row.state(), time_cell(row.expires()),
               time_cell(row.last_seen()), row.reason()});
  }
  arguments.json ? print_json(json) : table.print(arguments);
  return {};
}

}  // namespace

void add_pki_commands(const CommandSpec& pki) {
  add_command<InitPki>(pki, "init", "Make a CA, and the manager's and an admin's credential");
  add_command<IssueCredentials>(pki, "issue", "Make credentials, one for each name");
  add_command<RenewCredentials>(pki, "renew",
                                "Extend credentials; agents fetch theirs from the manager");
  add_command<RevokeCredentials>(pki, "revoke", "Have the manager refuse credentials for good");
  pki.command("list", "List the credentials that the manager knows of", list_credentials);
}

}  // namespace davit::cli
