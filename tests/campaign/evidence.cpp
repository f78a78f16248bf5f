#include "tests/campaign/evidence.h"

#include <set>
#include <sstream>

namespace davit::test::campaign {
namespace {

// A killed job leaves a file that ends anywhere, so a line counts only once it is whole.
Run read_run(const std::string& text) {
  Run run;
  for (const std::string& line : split(text.substr(0, text.rfind('\n') + 1), "\n")) {
    std::istringstream words(line);
    std::string key;
    words >> key;
    if (key == "begin") {
      words >> run.job >> run.slurm_id >> run.node >> run.uid >> run.began;
    } else if (key == "given") {
      words >> run.given.emplace_back();
    } else if (key == "found") {
      auto& [card, uid] = run.marks.emplace_back();
      words >> card >> uid;
    } else if (key == "look") {
      Look& look = run.looks.emplace_back();
      words >> look.card >> look.log_size >> look.design >> look.access;
    } else if (key == "read" || key == "denied") {
      std::string digest;
      words >> digest;
      run.images[digest] = key == "read";
    } else if (key == "alive") {
      words >> run.last_alive;
    } else {
      run.ended = key == "end";
    }
    if (!words) throw std::runtime_error("a witness wrote: " + line);
  }
  return run;
}

std::vector<CardEvent> read_card_log(const std::string& text) {
  std::vector<CardEvent> events;
  std::size_t offset = 0;
  for (const std::string& line : split(text, "\n")) {
    CardEvent& event = events.emplace_back(CardEvent{.offset = offset});
    std::istringstream(line) >> event.what >> event.design >> event.uuid >> event.uid;
    offset += line.size() + 1;
  }
  return events;
}

// The ids of the jobs whose end was the last that slurmctld logged before their time limit.
std::set<std::string> forgotten_ends(const Strings& controller_log) {
  std::set<std::string> ended;
  std::set<std::string> forgotten;
  for (const std::string& line : controller_log) {
    const std::size_t at = line.find("JobId=");
    if (at == std::string::npos) continue;
    const std::string id = line.substr(at + 6, line.find_first_of(" (", at) - at - 6);
    const std::string_view before(line.data(), at);
    if (before.ends_with("_job_complete: ") && line.ends_with(" done")) ended.insert(id);
    if (before.ends_with("Allocate ") || before.ends_with("Started ")) ended.erase(id);
    if (before.ends_with("Time limit exhausted for ") && ended.contains(id)) forgotten.insert(id);
  }
  return forgotten;
}

}  // namespace

Evidence gather_evidence(const Stage& stage) {
  Evidence evidence;
  for (const Path& file : list_folder(stage.evidence())) {
    Run run = read_run(must(read_file(file)));
    if (run.last_alive > 0) evidence.runs.push_back(std::move(run));
  }
  std::ranges::sort(evidence.runs, {}, &Run::began);

  for (const Path& file : expand_glob(stage.box() / "n*/card*/log")) {
    const Path card = file.parent_path();
    evidence.card_logs[card.parent_path().filename().native() + ":" +
                       card.filename().native().substr(4)] = read_card_log(must(read_file(file)));
  }
  for (const Path& file : expand_glob(stage.work() / "*.out")) {
    evidence.outputs[file.stem()] = must(read_file(file));
  }
  evidence.controller_log = split(must(read_file(stage.box() / "log/head.log")), "\n");
  const std::set<std::string> forgotten = forgotten_ends(evidence.controller_log);
  for (const std::string& line :
       split(stage.ok("squeue -h -r -t all -o '%j|%T|%r: %k|%i'"), "\n")) {
    const Strings fields = split(line, "|");
    evidence.endings.emplace(fields.at(0),
                             Ending{fields.at(1), fields.at(2), forgotten.contains(fields.back())});
  }
  evidence.slurmd_logs = split(stage.ok("cat $BOX/log/n[0-9].log"), "\n");
  return evidence;
}

}  // namespace davit::test::campaign
