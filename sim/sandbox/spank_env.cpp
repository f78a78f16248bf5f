// Sets each of its NAME=VALUE arguments in every task. That is how the sandbox's jobs get the
// simulated driver and XRT's folder, which a real node has by itself, even with --export=NONE.

#include <slurm/slurm_version.h>

#include <array>
#include <span>
#include <string>

extern "C" {
#include <slurm/spank.h>

extern const char plugin_name[] = "davit_sim";
extern const char plugin_type[] = "spank";
extern const unsigned int plugin_version = SLURM_VERSION_NUMBER;
extern const unsigned int spank_plugin_version = 1;

int slurm_spank_task_init(spank_t spank, int count, char** words) {
  for (const std::string_view word : std::span(words, count)) {
    const auto equals = word.find('=');
    const std::string name(word.substr(0, equals));
    std::string value(word.substr(equals + 1));
    std::array<char, 8192> own{};
    if (name == "LD_PRELOAD" &&
        spank_getenv(spank, "LD_PRELOAD", own.data(), own.size()) == ESPANK_SUCCESS) {
      // The user's own stay. A step inherits these from its job.
      if (std::string_view(own.data()).find(value) != std::string_view::npos) continue;
      value += std::string(":") + own.data();
    }
    if (spank_setenv(spank, name.c_str(), value.c_str(), 1) != ESPANK_SUCCESS) return -1;
  }
  return 0;
}
}
