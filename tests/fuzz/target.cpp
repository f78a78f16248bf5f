#include "tests/fuzz/target.h"

#include <fcntl.h>

namespace davit::fuzz {

Targets all_targets() {
  Targets all;
  for (const auto& some :
       {common_targets(), slurm_targets(), lua_targets(), daemon_targets(), image_targets(),
        driver_targets(), state_targets(), ib_qos_targets(), ckpt_targets(), rtc_targets()}) {
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

void require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(fmt::format("it does not hold that {}", rule));
}

void require_printable(const Strings& texts) {
  for (const std::string& text : texts) require(printable(text) == text, "text is printable");
}

Path scratch_path(const Path& name) {
  static const test::Scratch scratch;
  return scratch / "inputs" / name;
}

// A file that is replaced or cut short would be sent to the disk.
Path put(const Path& name, std::string_view content) {
  Path file = scratch_path(name);
  must(make_folder(file.parent_path()));
  remove_file(file);
  must(write_all(must(open_file(file, O_WRONLY | O_CREAT, 0644)), content));
  return file;
}

std::string confined(std::string input) {
  for (std::size_t i = 0; i < input.size(); ++i) {
    const bool numeric_escape = input[i] == '\\' && std::string_view("uUx").find(input[i + 1]) < 3;
    if (input[i] == '/' || numeric_escape) input[i] = '_';
  }
  return input;
}

std::pair<std::string, std::string> halves(const std::string& input) {
  const std::size_t at = input.find(kBetween);
  if (at == std::string::npos) return {input, ""};
  return {input.substr(0, at), input.substr(at + kBetween.size())};
}

}  // namespace davit::fuzz
