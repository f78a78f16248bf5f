// Where a host's Slurm loads the plugin.
#pragma once

#include "common/slurm_file.h"

namespace davit {

inline Result<SlurmFile> read_plugstack(const SlurmFile& slurm_conf) {
  const std::string named = slurm_conf.value("PlugStackConfig");
  return SlurmFile::read(slurm_conf.path.parent_path() /
                         (named.empty() ? "plugstack.conf" : named));
}

// The line that names Davit's plugin, or null.
inline const SlurmLine* plugin_line(const SlurmFile& plugstack) {
  const auto found = std::ranges::find_if(plugstack.lines, [](const SlurmLine& line) {
    return line.words.size() > 1 && line.words[1].key.ends_with("spank_davit.so");
  });
  return found == plugstack.lines.end() ? nullptr : &*found;
}

}  // namespace davit
