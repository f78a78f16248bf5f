#include "ckpt/scr/routing.h"

#include "ckpt/config/settings.h"

namespace davit::ckpt {

Result<RoutedName> name_in_dataset(const Path& given, const Path& prefix, const Path& cwd) {
  const Path whole = (cwd / given).lexically_normal();
  if (given.empty() || !whole.has_filename()) {
    return fail(ErrorKind::invalid, R"("{}" does not name a file)", given.native());
  }
  const auto is_inside = [](const Path& name) { return *name.begin() != ".." && name != "."; };
  // Links are resolved only if need be, since that asks the parallel file system.
  Path name = whole.lexically_relative(prefix);
  if (!is_inside(name)) {
    name = (resolve_path(whole.parent_path(), cwd) / whole.filename()).lexically_relative(prefix);
  }
  if (*name.begin() == kOwnFolder) {
    return fail(ErrorKind::invalid, "{} is in the library's own folder", whole.native());
  }
  if (is_inside(name)) return RoutedName{name, true};

  // It must not depend on the working directory, which the next run may have elsewhere.
  name = Path(kOwnFolder) / "outside";
  for (const Path& component : given.lexically_normal().relative_path()) {
    name /= component == ".." ? "_" : component;
  }
  return RoutedName{name, false};
}

void Routes::add(const std::string& name, Path path) {
  by_last_component_.emplace(Path(name).filename(), path);
  by_name_[name] = std::move(path);
}

std::optional<Path> Routes::find(const RoutedName& routed, const Path& given) const {
  if (const auto found = by_name_.find(routed.name); found != by_name_.end()) return found->second;
  if (given.has_parent_path() || by_last_component_.count(given) != 1) return std::nullopt;
  return by_last_component_.find(given)->second;
}

Routes routes_to(const Part& part, const Locator& locate) {
  Routes routes;
  for (const File& file : part.files) routes.add(file.name, locate(file.name));
  for (const Borrowed& file : part.borrowed) routes.add(file.name, locate(file.name));
  return routes;
}

Sums name_sums(const Part& part) {
  Sums sums;
  for (const File& file : part.files) {
    sums.insert(sums.end(), {checksum(file.name), checksum(Path(file.name).filename().native())});
  }
  return sums;
}

}  // namespace davit::ckpt
