#include "sim/sandbox/sandbox.h"

#include "common/json.h"

namespace davit::sim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Sandbox, nodes, cards, cgroup_version, with_davit,
                                                with_accounting, slot, id)

namespace {
constexpr int kSandboxVersion = 1;
}

Result<Sandbox> Sandbox::load(const Path& dir) {
  std::error_code ignored;
  const Sandbox place{.dir = std::filesystem::canonical(dir, ignored)};
  if (place.dir.empty() || !path_exists(place.marker())) {
    return fail(ErrorKind::not_found, "{} is not a sandbox; see: davit sandbox up", dir.native());
  }
  Sandbox sandbox = TRY(read_versioned_as<Sandbox>(place.marker(), kSandboxVersion));
  sandbox.dir = place.dir;
  return sandbox;
}

Result<> Sandbox::save() const { return write_versioned(marker(), kSandboxVersion, *this); }

Strings Sandbox::node_names() const {
  Strings names;
  for (int node = 1; node <= nodes; ++node) names.push_back(fmt::format("n{}", node));
  return names;
}

Result<int> Sandbox::node_number(const std::string& name) const {
  const Strings names = node_names();
  const auto found = std::ranges::find(names, name);
  if (found != names.end()) return static_cast<int>(found - names.begin()) + 1;
  return fail(ErrorKind::not_found, R"(no node "{}"; this sandbox has n1 to n{})", name, nodes);
}

}  // namespace davit::sim
