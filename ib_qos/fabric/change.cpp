#include "ib_qos/fabric/change.h"

#include <unistd.h>

#include <thread>

#include "ib_qos/fabric/path_queries.h"
#include "ib_qos/fabric/policy_change.h"
#include "ib_qos/fabric/port_tables.h"
#include "ib_qos/fabric_call.h"

namespace davit::ib {
namespace {

constexpr int kJournalVersion = 2;
constexpr const char* kQosOff = "\nqos FALSE\n";
constexpr const char* kOldConfFile = "opensm.conf.before";

// All that is needed to finish a change or to undo it. It is on disk before opensm.conf changes.
struct Journal {
  FabricOrder order;
  Survey before;
  bool was_enabled = false;
  std::string policy_file;  // Empty if the policy stays. Version 1 has none.
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Journal, order, before, was_enabled, policy_file)

Result<Journal> read_journal(const Path& state_dir) {
  Json stored = TRY(read_versioned(journal_path(state_dir), kJournalVersion));
  if (stored["version"] == 1) stored["policy_file"] = "";
  return about(journal_path(state_dir).native(), decode<Journal>(stored));
}

Result<PathVerdict> paths_now(MadPort& mads, const Opensm& opensm) {
  const SiteFiles files = read_site_files(opensm.interpret(TRY(opensm.read_conf())));
  return prove_paths(mads, files, TRY(discover(mads)).subnet);
}

class Change {
 public:
  Change(MadPort& mads, const Opensm& opensm, Journal journal, std::string old_text,
         PolicyChange policy)
      : mads_(mads),
        opensm_(opensm),
        journal_(std::move(journal)),
        old_text_(std::move(old_text)),
        policy_(std::move(policy)),
        // With QoS off, the file says nothing of what the ports held.
        old_tables_(journal_.was_enabled
                        ? expect_configured(tables_of(opensm.interpret(old_text_).keys))
                        : expect_as_in(journal_.before)) {}

  // From the moment at which opensm.conf holds the new keys.
  Result<ApplyReport> finish() {
    ApplyReport report{.outcome = ApplyOutcome::applied};
    const auto forward =
        policy_.make().and_then([&] { return go_forward(report.attempt); }).and_then([&] {
          return await_paths(report.paths);
        });
    if (forward) return report;
    report.cause = forward.error().message;
    TRY(about(report.cause + "; and the old file cannot be put back", restore_files()));
    const auto back = go_back(report.rollback);
    if (!back) report.cause += "; then, while rolling back: " + back.error().message;
    const bool whole = back && is_settled(report.rollback);
    report.outcome = whole ? ApplyOutcome::rolled_back : ApplyOutcome::inconsistent;
    return report;
  }

 private:
  Instant deadline() const { return now() + Duration(journal_.order.timeout_ms); }

  // Ports that could not be read before the change do not count against it.
  bool is_settled(const Verdict& verdict) const {
    return verdict.differences.empty() && std::ranges::all_of(verdict.unread, [&](const auto& one) {
             return std::ranges::count(journal_.before.unread, one.port, &UnreadPort::port) > 0;
           });
  }

  Result<> go_forward(Verdict& verdict) {
    const Instant end = deadline();
    const Expectation expected = expect_configured(tables_of(journal_.order.keys));
    const Strings& unverifiable = journal_.order.unverifiable;
    TRY(opensm_.reload(end));
    PortIds repaired;
    PortIds behind;
    Instant last_progress = now();
    for (Duration pause = 20ms;; pause = std::min<Duration>(2 * pause, 2s)) {
      std::this_thread::sleep_for(std::min(pause, time_left(end)));
      // This host's own link may be the one that flaps.
      const auto survey = survey_fabric(mads_, journal_.order.enforced);
      if (!survey && now() >= end) return fail(survey.error());
      if (!survey) continue;
      verdict = judge(*survey, expected, unverifiable);
      verdict.repaired = repaired;
      if (is_settled(verdict)) return {};
      TRY(opensm_.check_running());
      if (now() >= end) return fail("{}", shortfall_text(verdict, "the new tables"));

      const PortIds differing = ports_of(verdict.differences);
      if (std::exchange(behind, differing) != differing) last_progress = now();
      const bool stalled = now() - last_progress > Duration(journal_.order.timeout_ms) / 4;
      // opensm writes only where its own record of a port differs. The old file is no guide to
      // that record, since opensm may never have loaded it.
      if (stalled && repaired.empty() && !behind.empty()) {
        repaired = TRY(repair_fabric(mads_, expected, unverifiable, journal_.order.enforced));
        pause = 10ms;
      }
    }
  }

  Result<> await_paths(PathVerdict& verdict) {
    const FabricOrder& order = journal_.order;
    if (!order.ask_paths || (order.storage.empty() && policy_.file.empty())) return {};
    const Instant end = deadline();
    Instant reloaded = now();
    for (Duration pause = 20ms;; pause = std::min<Duration>(2 * pause, 2s)) {
      TRY(opensm_.check_running());
      const auto found = paths_now(mads_, opensm_);
      verdict = found ? *found : PathVerdict{0, {found.error().message}};
      if (verdict.wrong.empty()) return {};
      if (now() >= end) return fail("{}", verdict.wrong.front());
      // The first policy that opensm takes after one that it dropped inherits rules from that.
      if (now() - reloaded > Duration(order.timeout_ms) / 4) {
        TRY(opensm_.reload(end));
        reloaded = now();
      }
      std::this_thread::sleep_for(std::min(pause, time_left(end)));
    }
  }

  Result<> restore_files() {
    TRY(policy_.undo());
    if (!journal_.was_enabled) {
      // A running opensm keeps the value of a key that is no longer in its file.
      TRY(opensm_.replace_conf(old_text_ + kQosOff));
      log::if_failed(opensm_.reload(deadline()));
    }
    return opensm_.replace_conf(old_text_);
  }

  // Does not count on opensm, which may be the cause: the ports are written directly as well.
  Result<> go_back(Verdict& verdict) {
    const Instant end = deadline();
    const Strings& unverifiable = journal_.order.unverifiable;
    if (journal_.was_enabled) log::if_failed(opensm_.reload(end));
    for (Duration pause = 20ms;; pause = std::min<Duration>(2 * pause, 2s)) {
      const auto tried =
          repair_fabric(mads_, old_tables_, unverifiable, journal_.order.enforced)
              .and_then([&](const auto&) { return survey_fabric(mads_, journal_.order.enforced); });
      if (tried) verdict = judge(*tried, old_tables_, unverifiable);
      if (tried && is_settled(verdict)) return {};
      if (now() >= end) return tried ? Result<>() : fail(tried.error());
      std::this_thread::sleep_for(std::min(pause, time_left(end)));
    }
  }

  MadPort& mads_;
  const Opensm& opensm_;
  Journal journal_;
  std::string old_text_;
  PolicyChange policy_;
  Expectation old_tables_;
};

Result<ApplyReport> finish_and_forget(Change change, const Path& state_dir, pid_t caller) {
  ApplyReport report = TRY(change.finish());
  // If the agent has died, the journal is how the next one learns of the change. Tables that were
  // rolled back are not left for it to try again.
  const bool unheard = ::getppid() != caller && report.outcome == ApplyOutcome::applied;
  if (!unheard) remove_file(journal_path(state_dir));
  return report;
}

}  // namespace

Result<ApplyReport> apply_tables(MadPort& mads, const Opensm& opensm, const Path& state_dir,
                                 const FabricOrder& order, pid_t caller) {
  const std::string old_text = TRY(opensm.read_conf());
  const std::string new_text = TRY(with_table_keys(old_text, order.keys));
  TRY(opensm.check_running());
  const OpensmConf old_conf = opensm.interpret(old_text);
  const Topology topology = TRY(discover(mads));
  Survey before = TRY(survey_fabric(mads, topology, order.enforced));
  const PolicyChange policy =
      TRY(order.write_policy
              ? PolicyChange::plan(read_site_files(old_conf), topology.subnet, order.storage)
              : PolicyChange());
  const Journal journal{order, std::move(before), old_conf.enabled, policy.file};
  if (!journal.before.unread.empty() && !order.despite_unread) {
    return fail(ErrorKind::unavailable, "{}",
                shortfall_text({.unread = journal.before.unread}, "") + "; nothing was changed");
  }
  const Verdict as_it_is =
      judge(journal.before, expect_configured(tables_of(order.keys)), order.unverifiable);
  if (new_text == old_text && policy.file.empty() && as_it_is.differences.empty()) {
    const PathVerdict paths =
        TRY(order.ask_paths && !order.storage.empty() ? paths_now(mads, opensm) : PathVerdict());
    if (paths.wrong.empty()) return ApplyReport{.attempt = as_it_is, .paths = paths};
  }
  if (TRY(opensm.read_conf()) != old_text || policy.was_edited()) {
    return fail(ErrorKind::conflict, "{} is being edited; try again",
                policy.was_edited() ? policy.file : opensm.conf().native());
  }

  Json stored = journal;
  stored["version"] = kJournalVersion;
  TRY(replace_file(state_dir / kOldConfFile, old_text, 0600, Survives::power_loss));
  TRY(policy.save(state_dir));
  TRY(replace_file(journal_path(state_dir), to_text(stored), 0600, Survives::power_loss));
  if (const auto replaced = opensm.replace_conf(new_text); !replaced) {
    if (opensm.read_conf().value_or(old_text) == old_text) remove_file(journal_path(state_dir));
    return fail(replaced.error());
  }
  return finish_and_forget({mads, opensm, journal, old_text, policy}, state_dir, caller);
}

Result<ApplyReport> resume_change(MadPort& mads, const Opensm& opensm, const Path& state_dir,
                                  pid_t caller) {
  const Journal journal = TRY(read_journal(state_dir));
  const PolicyChange policy = TRY(PolicyChange::load(state_dir, journal.policy_file));
  const std::string old_text = TRY(read_file(state_dir / kOldConfFile));
  const std::string new_text = TRY(with_table_keys(old_text, journal.order.keys));
  const std::string text = TRY(opensm.read_conf());
  const bool edited = text != new_text && text != old_text && text != old_text + kQosOff;
  if (edited || policy.was_edited()) {
    remove_file(journal_path(state_dir));
    return fail(ErrorKind::conflict,
                "an apply was cut short, and {} has been edited since, so it is left as it is; "
                "see: davit qos verify",
                edited ? opensm.conf().native() : policy.file);
  }
  // Whether it was killed before the new file or while rolling back, starting over is right.
  if (text != new_text) TRY(opensm.replace_conf(new_text));
  return finish_and_forget({mads, opensm, journal, old_text, policy}, state_dir, caller);
}

}  // namespace davit::ib
