#include "cli/output.h"
#include "cli/selection.h"
#include "rpc/pki.h"

namespace davit::cli {
namespace {

constexpr Duration kAuthorityLifetime = 24h * 365 * 20;
constexpr int kDefaultDays = 730;

Path credential_path(const Path& folder, const rpc::Identity& identity) {
  const std::string_view role = role_name(identity.role);
  return folder / (identity.name == role ? fmt::format("{}.pem", role)
                                         : fmt::format("{}-{}.pem", role, identity.name));
}

Result<> write_credentials(const Arguments& arguments, const rpc::Authority& authority,
                           const std::vector<rpc::Identity>& identities, Strings written) {
  const Duration lifetime = 24h * (arguments.days > 0 ? arguments.days : kDefaultDays);
  for (const rpc::Identity& identity : identities) {
    const Path path = credential_path(arguments.folder, identity);
    const std::string credential = TRY(rpc::issue_credential(authority, identity, lifetime));
    TRY(replace_file(path, credential, 0600, Survives::power_loss));
    written.push_back(path);
  }
  print_change(arguments, join(written, "\n"), {{"files", written}});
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
  rpc::Authority authority;
  authority.certificate =
      TRY(about("no CA here (see: davit pki init)", read_file(folder / "ca.pem")));
  authority.key = TRY(read_file(folder / "ca.key"));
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

}  // namespace davit::cli
