// SCR's configuration language, in the spellings of the DEEP-ER paper, SCR 1.1 and SCR 3.
#pragma once

#include <map>

#include "common/os/files.h"
#include "common/text.h"

namespace davit::ckpt {

using Environment = std::map<std::string, std::string, std::less<>>;
Environment own_environment();
Path working_directory();

// A later one overrides an earlier one.
enum class Source { system_file, program, user_file, environment };

struct Setting {
  std::string value;
  Source source = Source::system_file;
  std::string origin;  // "FILE:LINE", or the like.
};

// A line such as "CKPT=0 TYPE=XOR": its first pair names it, and the others are its attributes.
struct Entry {
  Setting name;
  std::map<std::string, Setting> attributes;
};

class Config {
 public:
  // $NAME and ${NAME} in values come from `environment`.
  Result<> add_text(Source source, std::string_view text, const std::string& origin,
                    const Environment& environment);
  // Takes the variables that start with SCR_.
  void add_environment(const Environment& environment);

  // What SCR_Config does: "K=V" sets, "K=" unsets, and "K" or "CKPT=0 TYPE" asks.
  static bool is_query(std::string_view line);
  Result<std::optional<std::string>> query(std::string_view line) const;

  const std::map<std::string, Setting>& scalars() const { return scalars_; }
  // By their keys, such as CKPT, and then by their names.
  const std::map<std::string, std::map<std::string, Entry>>& entries() const { return entries_; }
  const Strings& warnings() const { return warnings_; }

 private:
  Result<> add_line(std::string_view line, const Setting& where, const Environment& environment);

  std::map<std::string, Setting> scalars_;
  std::map<std::string, std::map<std::string, Entry>> entries_;
  Strings warnings_;
};

std::string uppercase(std::string_view text);

}  // namespace davit::ckpt
