#pragma once

#include "common/config.h"

namespace davit {

// A domain of a daemon that has keys of its own in the daemon's configuration file.
class Configurable {
 public:
  using Commit = std::function<void()>;
  virtual ~Configurable() = default;

  // Runs at the start and on each reload. It must change nothing: the function that it returns
  // does, and is called only if the whole file is right. That may be while other threads work.
  virtual Commit read_settings(ConfigTable& /*root*/) {
    return [] {};
  }
};

// Calls `load` with a function that reads the domains' keys, and commits them if it succeeds.
template <class Domains, class Load>
auto load_with_domains(const Domains& domains, Load load) {
  std::vector<Configurable::Commit> commits;
  auto loaded = load([&](ConfigTable& root) {
    for (const auto& domain : domains) commits.push_back(domain->read_settings(root));
  });
  if (loaded) {
    for (const Configurable::Commit& commit : commits) commit();
  }
  return loaded;
}

}  // namespace davit
