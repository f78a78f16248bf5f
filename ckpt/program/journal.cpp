#include "ckpt/program/journal.h"

#include <csignal>

namespace davit::ckpt::program {
namespace {

bool is_same_command(const Invocation& one, const Invocation& other) {
  return one.command == other.command && one.folder == other.folder;
}

bool was_killed(const Invocation& invocation) {
  return invocation.status < 0 || invocation.status > 128;
}

bool is_whole_word(const std::string& text, std::size_t at, std::size_t length) {
  const auto is_letter = [&](std::size_t place) {
    return place < text.size() && std::isalnum(static_cast<unsigned char>(text[place])) != 0;
  };
  return !is_letter(at - 1) && !is_letter(at + length);
}

}  // namespace

Result<Turn> take_turn(Journal& journal, const Invocation& asked, bool has_checkpoints) {
  std::vector<Invocation>& all = journal.invocations;
  for (std::size_t index = 0; index < all.size(); ++index) {
    Invocation& known = all[index];
    const bool is_retry = !known.done && was_killed(known);
    if (!is_same_command(known, asked) || (known.run == asked.run && !is_retry)) continue;
    known.run = asked.run;
    if (!known.done) known.status = -1;
    return Turn{known.done ? Course::skip : Course::go_on, index};
  }
  if (!all.empty() && !all.back().done) {
    Invocation& open = all.back();
    if (open.run == asked.run) {
      // The script has seen it fail, and has gone on.
      open.done = true;
      if (open.status < 0) open.status = 128 + SIGKILL;
    } else if (has_checkpoints) {
      return fail(ErrorKind::conflict, "there is a checkpoint of another command: {}, in {}",
                  printable(join(open.command, " ")), printable(open.folder));
    } else {
      all.pop_back();
    }
  }
  all.push_back(asked);
  return Turn{Course::start, all.size() - 1};
}

bool is_of_an_earlier_job(const Journal& journal, std::uint32_t restarts,
                          std::int64_t started_at_ms) {
  const bool both_known = journal.started_at_ms != 0 && started_at_ms != 0;
  return journal.restarts > restarts ||
         (restarts == 0 && both_known && journal.started_at_ms != started_at_ms);
}

Strings without_node(Strings command,
                     const std::vector<std::pair<std::string, std::string>>& values) {
  for (std::string& word : command) {
    for (const auto& [name, value] : values) {
      const std::size_t at = value.empty() ? std::string::npos : word.find(value);
      if (at != std::string::npos && is_whole_word(word, at, value.size())) {
        word.replace(at, value.size(), "$" + name);
      }
    }
  }
  return command;
}

}  // namespace davit::ckpt::program
