// From the names that an application routes to the names in a dataset, and back to paths.
#pragma once

#include <functional>
#include <map>

#include "ckpt/store/model.h"

namespace davit::ckpt {

struct RoutedName {
  std::string name;
  bool in_prefix = false;  // If not, `name` lies in the library's own folder.
};

Result<RoutedName> name_in_dataset(const Path& given, const Path& prefix, const Path& cwd);

// Where a rank can read its files of one checkpoint.
class Routes {
 public:
  void add(const std::string& name, Path path);
  // By the whole name, or else by its last component if only one file has that.
  std::optional<Path> find(const RoutedName& routed, const Path& given) const;

 private:
  std::map<std::string, Path> by_name_;
  std::multimap<std::string, Path> by_last_component_;
};

// Gives the path of a dataset's file.
using Locator = std::function<Path(const std::string& name)>;
Routes routes_to(const Part& part, const Locator& locate);
// The checksums of the part's names, and of their last components.
Sums name_sums(const Part& part);

}  // namespace davit::ckpt
