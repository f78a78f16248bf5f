#include "tests/campaign/checker.h"

#include <pwd.h>

namespace davit::test::campaign {
namespace {

int uid_of(const std::string& user) { return static_cast<int>(::getpwnam(user.c_str())->pw_uid); }

bool mentions(const std::string& text, std::string_view piece) {
  return text.find(piece) != std::string::npos;
}

// One run's hold on one card, beside that card's own log.
struct Tenure {
  const Run& run;
  std::string card;
  std::vector<Look> looks;
  std::optional<CardEvent> inherited;  // The last thing that the card did before it.
  std::vector<CardEvent> during;
};

Tenure tenure_of(const Evidence& evidence, const Run& run, int index) {
  Tenure tenure{run, run.card_name(index)};
  std::ranges::copy_if(run.looks, std::back_inserter(tenure.looks),
                       [&](const Look& look) { return look.card == index; });
  for (const CardEvent& event : evidence.card_logs.at(tenure.card)) {
    if (event.offset < tenure.looks.at(0).log_size) {
      tenure.inherited = event;
    } else if (event.offset < tenure.looks.back().log_size) {
      tenure.during.push_back(event);
    }
  }
  return tenure;
}

void check_firmware(const Tenure& tenure, const Image& asked, Verdict& verdict) {
  ++verdict.checked["cards that held what was asked for"];
  const CardEvent last = tenure.inherited.value_or(CardEvent{.what = "nothing"});
  if (last.what != "load" || last.uuid != asked.uuid || last.design != asked.design ||
      tenure.looks[0].design != asked.design) {
    verdict.breaks(1, "{} asked for {}, but {} had last logged {} {} {}", tenure.run.title(),
                   asked.design, tenure.card, last.what, last.design, last.uuid);
  }
}

void check_left_alone(const Tenure& tenure, Verdict& verdict) {
  for (const CardEvent& event : tenure.during) {
    verdict.breaks(2, "{} logged {} under {}", tenure.card, event.what, tenure.run.title());
  }
  for (const Look& look : tenure.looks) {
    if (look.design != tenure.looks[0].design) {
      verdict.breaks(2, "{} lost its design under {}", tenure.card, tenure.run.title());
    }
    // A card that has vanished and is back may be a new device, which is not the job's.
    if (look.access == "closed" && look.card != kFragileCard) {
      verdict.breaks(5, "{} lost its lease of {}", tenure.run.title(), tenure.card);
    }
  }
}

void check_no_foreign_image(const Tenure& tenure, const Workload& workload, Verdict& verdict) {
  if (!tenure.inherited || tenure.inherited->what != "load") return;
  const CardEvent& load = *tenure.inherited;
  int owner = load.uid;
  for (const Image& image : workload.private_images()) {
    if (image.uuid == load.uuid) owner = uid_of(image.owner);
  }
  if (owner != 0 && owner != tenure.run.uid) {
    verdict.breaks(2, "{} found the image of uid {} on {}", tenure.run.title(), owner, tenure.card);
  }
}

void check_private_images(const Run& run, const Workload& workload, Verdict& verdict) {
  for (const Image& image : workload.private_images()) {
    if (uid_of(image.owner) == run.uid || !run.images.contains(image.digest)) continue;
    ++verdict.checked["tries to read another's private image"];
    if (run.images.at(image.digest))
      verdict.breaks(2, "{} read the private image of {}", run.title(), image.owner);
  }
}

void check_run(const Evidence& evidence, const Workload& workload, const Run& run,
               Verdict& verdict) {
  const Job& job = workload.submitted().at(run.job);
  ++verdict.checked["runs"];
  if (job.fate == Job::Fate::never_runs || job.fate == Job::Fate::forbidden) {
    verdict.breaks(job.fate == Job::Fate::forbidden ? 7 : 1, "{} ran, though it is a {} job",
                   run.title(), job.kind);
    return;
  }
  if (std::ssize(run.given) != job.cards) {
    verdict.breaks(1, "{} asked for {} and ran with {}", run.title(), counted(job.cards, "card"),
                   run.given.size());
  }
  for (const int index : run.given) {
    const Tenure tenure = tenure_of(evidence, run, index);
    if (job.image) check_firmware(tenure, *job.image, verdict);
    check_left_alone(tenure, verdict);
    check_no_foreign_image(tenure, workload, verdict);
  }
  for (const Look& look : run.looks) {
    if (contains(run.given, look.card)) continue;
    ++verdict.checked["tries to open another's card"];
    if (look.access == "open") {
      verdict.breaks(2, "{} opened {}, which it was not given", run.title(),
                     run.card_name(look.card));
    }
  }
  check_private_images(run, workload, verdict);
  for (const auto& [card, uid] : run.marks) {
    if (uid >= 0 && uid != run.uid) {
      verdict.breaks(2, "{} found the data of uid {} on {}", run.title(), uid, run.card_name(card));
    }
  }
}

void check_turns(const Evidence& evidence, Verdict& verdict) {
  std::map<std::string, const Run*> latest;
  for (const Run& run : evidence.runs) {
    for (const int index : run.given) {
      const Run*& before = latest[run.card_name(index)];
      if (before != nullptr && before->last_alive > run.began) {
        verdict.breaks(2, "{} and {} both had {}", before->title(), run.title(),
                       run.card_name(index));
      }
      if (before != nullptr && before->uid != run.uid && !run.marks.empty()) {
        ++verdict.checked["cards that passed to another user"];
      }
      if (before == nullptr || before->last_alive < run.last_alive) before = &run;
    }
  }
}

// Only a shell change may drain a node here, and two faults of Slurm's own. It gives their causes
// on other lines than the drain, so causes and drains are counted against each other.
void check_drains(const Evidence& evidence, Verdict& verdict) {
  const auto count = [](const Strings& log, const std::string& piece) {
    return std::ranges::count_if(log, [&](const auto& line) { return mentions(line, piece); });
  };
  auto launched_twice = count(evidence.controller_log, kLaunchedTwice);
  auto mislaid = count(evidence.slurmd_logs, kPrologMislaid);
  bool mislaid_last = false;
  for (const std::string& line : evidence.controller_log) {
    if (!mentions(lowercase(line), "drain") || mentions(line, "setting comment") ||
        mentions(line, kLaunchedTwice)) {
      continue;
    }
    if (mentions(line, "Prolog or job env setup failure") && mislaid-- > 0) {
      mislaid_last = true;
    } else if (mentions(line, "drain_nodes:") && std::exchange(mislaid_last, false)) {
      ++verdict.checked["drains because slurmd mislaid a requeued job's prolog"];
    } else if (mentions(line, "drain_nodes:") && launched_twice-- > 0) {
      ++verdict.checked["drains because a killed slurmctld launched a job twice"];
    } else if (mentions(line, "node " + kLabNode) && mentions(line, "update_node")) {
      ++verdict.checked["drains for a shell change"];
    } else {
      verdict.breaks(3, "slurmctld logged: {}", line);
    }
  }
}

void check_checkpoints(const Job& job, const std::string& output, const std::string& result,
                       Verdict& verdict) {
  int resumed = 0;
  for (const std::string& line : split(output, "\n")) {
    if (line.starts_with("result ") && line != result) {
      verdict.breaks(6, "{} ended with {}, not {}", job.name, line, result);
    }
    if (line == result && resumed > 0) ++verdict.checked["right results after a restore"];
    const int from = line.starts_with("resumed at ") ? std::stoi(line.substr(11))
                     : line == "step 1"              ? 0
                                                     : resumed;
    if (from < resumed)
      verdict.breaks(6, "{} fell back from step {} to {}", job.name, resumed, from);
    resumed = from;
  }
}

void check_ending(const Evidence& evidence, const Job& job, const std::string& output,
                  Verdict& verdict) {
  const auto [first, last] = evidence.endings.equal_range(job.name);
  if (job.fate == Job::Fate::finishes) ++verdict.sound_jobs;
  if (first == last) {
    verdict.unfinished.push_back(job.name + ": a killed slurmctld forgot it");
    ++verdict.forgotten;
  }
  for (const auto& [name, ending] : std::ranges::subrange(first, last)) {
    if (contains(Strings{"PENDING", "RUNNING", "COMPLETING"}, ending.state)) {
      verdict.breaks(5, "{} was accepted and is still {}, {}", name, ending.state, ending.comment);
    } else if (job.fate == Job::Fate::finishes && ending.state != "COMPLETED") {
      if (ending.end_forgotten) ++verdict.forgotten;
      Strings lines = split(output, "\n");
      if (mentions(output, "davit: "))
        std::erase_if(lines, [](const std::string& line) { return !mentions(line, "davit: "); });
      verdict.unfinished.push_back(fmt::format("{} ({}): {}, {}: {}", name, job.kind, ending.state,
                                               ending.comment, lines.empty() ? "" : lines.back()));
    }
  }
}

}  // namespace

void judge(const Evidence& evidence, const Workload& workload, const std::string& counter_result,
           Verdict& verdict) {
  for (const Run& run : evidence.runs) check_run(evidence, workload, run, verdict);
  check_turns(evidence, verdict);
  check_drains(evidence, verdict);
  for (const auto& [name, job] : workload.submitted()) {
    const std::string output = evidence.outputs.contains(name) ? evidence.outputs.at(name) : "";
    if (job.kind == "checkpoints") check_checkpoints(job, output, counter_result, verdict);
    check_ending(evidence, job, output, verdict);
  }
}

}  // namespace davit::test::campaign
