#pragma once

#include "common/config.h"

namespace davit {

// A part of a daemon that has keys of its own in the daemon's configuration file.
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

// Calls `load` with a function that reads the parts' keys, and commits them if it succeeds.
template <class Parts, class Load>
auto load_with_parts(const Parts& parts, Load load) {
  std::vector<Configurable::Commit> commits;
  auto loaded = load([&](ConfigTable& root) {
    for (const auto& part : parts) commits.push_back(part->read_settings(root));
  });
  if (loaded) {
    for (const Configurable::Commit& commit : commits) commit();
  }
  return loaded;
}

}  // namespace davit
