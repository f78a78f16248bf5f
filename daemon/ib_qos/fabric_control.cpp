#include "daemon/ib_qos/fabric_control.h"

#include "common/hostlist.h"
#include "ib_qos/check_uses.h"
#include "rpc/qos_wire.h"

namespace davit::manager {
namespace {

Failure no_subnet_managers() {
  return fail(ErrorKind::invalid,
              "Davit does not know where opensm runs; set qos.subnet_managers in manager.toml");
}

// Classes that are only names leave the tables to whoever edits opensm.conf.
bool asks_for_tables(const ib::QosPolicy& policy) {
  return !policy.raw_tables.empty() || std::ranges::any_of(policy.classes, [](const auto& one) {
    return one.priority || one.share > 0 || one.enforce;
  });
}

// What is wrong with having the opensm of `state` program `plan`.
ib::Findings check_opensm(const ib::ManagerState& state, const ib::Classes& classes,
                          const ib::TableKeys& before, const ib::Plan& plan) {
  ib::Findings findings = ib::check_routing(state.conf.routing_engine, ib::Severity::error);
  ib::append(findings, state.site.findings);
  ib::append(findings, ib::check_uses(state.site.uses, classes, before, plan));
  std::vector<int> levels;
  std::ranges::transform(classes, std::back_inserter(levels), &ib::ServiceClass::sl);
  ib::append(findings, ib::check_adaptive_routing(state.conf, levels));
  const auto for_links = [](const auto& key) { return ib::is_switch_link_key(key.first); };
  if (state.running && !state.conf.nvidia && std::ranges::any_of(plan.keys, for_links)) {
    ib::append(
        findings,
        {{ib::Severity::error, "unknown_key",
          "this opensm ignores qos_sw2sw_*, which are NVIDIA's; take them out of raw_tables"}});
  }
  return findings;
}

}  // namespace

Result<v1::AgentAnswer> FabricControl::ask(const std::string& host, Verb verb,
                                           ib::FabricOrder order,
                                           const AgentCalls::Cancelled& cancelled) const {
  order.unverifiable = settings_.unverifiable;
  order.storage = ib::storage_of(settings_.policy.classes);
  order.enforced = ib::enforced_levels(settings_.policy.classes);
  order.timeout_ms = static_cast<int>(settings_.apply_timeout.count());
  // An apply can wait for its turn, for opensm, and twice more to roll back.
  const Duration patience = 4 * settings_.apply_timeout + 5min;
  v1::AgentCall call;
  *(call.*verb)() = rpc::to_wire(order);
  return about(host, agents_.call(host, call, now() + patience, cancelled));
}

Result<ib::Survey> FabricControl::survey_from(const std::string& host) const {
  return rpc::from_wire<ib::Survey>(TRY(ask(host, &v1::AgentCall::mutable_survey_fabric)).survey());
}

Result<> FabricControl::find_master(bool ask_paths) {
  for (const std::string& host : settings_.subnet_managers) {
    const auto answer =
        ask(host, &v1::AgentCall::mutable_read_subnet_manager, {.ask_paths = ask_paths});
    standbys_.push_back({host, answer.map([](const v1::AgentAnswer& given) {
                           return rpc::from_wire<ib::ManagerState>(given.subnet_manager());
                         })});
  }
  const auto best = std::ranges::max_element(standbys_, {}, [](const Standby& one) {
    return one.state ? 1 + (one.state->master ? 2 : 0) + (one.state->running ? 1 : 0) : 0;
  });
  state_ = TRY(std::move(best->state));
  host_ = best->host;
  standbys_.erase(best);
  has_read_site_ = true;
  return {};
}

Result<ib::LevelMask> FabricControl::closable() const {
  if (!state_.conf.enabled) return fail("QoS is off in the opensm.conf of {}", host_);
  // Until then opensm may still be giving storage the SL of an earlier class.
  if (state_.site.own_rules_differ) return fail("the rules for storage are not yet applied");
  std::vector<const ib::ManagerState*> states{&state_};
  for (const Standby& standby : standbys_) {
    if (standby.state) states.push_back(&*standby.state);
  }
  ib::LevelMask levels = ~ib::level_bit(0);
  for (const ib::ManagerState* state : states) {
    // Such an engine may give any SL to any path.
    if (!ib::check_routing(state->conf.routing_engine, ib::Severity::error).empty()) return 0;
    if (ib::has_error(state->site.findings)) return fail("opensm's files have an error");
    for (const ib::SlUse& use : state->site.uses) levels &= ~ib::level_bit(use.sl);
  }
  return levels;
}

Result<ib::Survey> FabricControl::survey(bool ask_paths) {
  if (!settings_.verify_only) {
    TRY(find_master(ask_paths));
    if (state_.survey) return std::move(*state_.survey);
    return survey_from(host_);
  }
  Result<ib::Survey> found = no_subnet_managers();
  for (const std::string& host : settings_.subnet_managers) {
    host_ = host;
    found = survey_from(host);
    if (found) break;
  }
  return found;
}

// What stands in the way of an apply, beside the tables themselves.
ib::Findings FabricControl::obstacles(const ib::Survey& fabric, const ib::Plan& plan) const {
  const ib::Classes& classes = settings_.policy.classes;
  ib::Findings findings = check_opensm(state_, classes, state_.conf.keys, plan);
  if (!fabric.unread.empty()) {
    ib::append(findings, {{ib::Severity::error, "unread",
                           ib::shortfall_text({.unread = fabric.unread}, "")}});
  }
  for (const auto& [host, state] : standbys_) {
    if (!state) {
      ib::append(findings, {{ib::Severity::error, "standby",
                             "a standby would keep the old tables: " + state.error().message}});
      continue;
    }
    // Its engine and its files hold once it takes over.
    for (ib::Finding finding : check_opensm(*state, classes, state_.conf.keys, plan)) {
      if (std::ranges::count(findings, finding.message, &ib::Finding::message) > 0) continue;
      finding.message = fmt::format("on the standby {}, {}", host, finding.message);
      ib::append(findings, {finding});
    }
  }
  return findings;
}

Result<ib::Proposal> FabricControl::plan() {
  const bool has_fabric = !settings_.subnet_managers.empty();
  const ib::Survey fabric = has_fabric ? TRY(survey(false)) : ib::Survey();
  ib::Proposal proposal{.plan = TRY(ib::make_plan(settings_.policy, fabric)),
                        .licenses = ib::licenses_for(settings_.policy.classes),
                        .unverified = settings_.unverifiable,
                        .verify_only = settings_.verify_only};
  if (!has_fabric) return proposal;
  proposal.host = host_;
  proposal.fabric = ib::judge(fabric, ib::expect_configured(ib::tables_of(proposal.plan.keys)),
                              settings_.unverifiable);
  proposal.site = state_.site;
  ib::append(proposal.plan.findings, obstacles(fabric, proposal.plan));
  return proposal;
}

Strings FabricControl::update_standbys(const ib::TableKeys& keys, bool write_policy) const {
  Strings problems;
  for (const Standby& standby : standbys_) {
    const auto installed = ask(standby.host, &v1::AgentCall::mutable_install_tables,
                               {.keys = keys, .write_policy = write_policy});
    if (installed) continue;
    problems.push_back("a standby did not get the tables: " + installed.error().message);
  }
  return problems;
}

Result<ib::Proposal> FabricControl::apply(bool force, const AgentCalls::Cancelled& cancelled) {
  if (settings_.subnet_managers.empty()) return no_subnet_managers();
  ib::Proposal proposal = TRY(plan());
  if (settings_.verify_only || (ib::has_error(proposal.plan.findings) && !force)) return proposal;
  if (!state_.master) {
    return fail(ErrorKind::conflict,
                "the subnet's master is not on {}; correct qos.subnet_managers, or set "
                "qos.verify_only if UFM or a switch manages the fabric",
                compress_hostlist(settings_.subnet_managers));
  }
  if (cancelled()) return fail(ErrorKind::invalid, "it was cancelled before it began");
  const ib::FabricOrder order{
      .keys = proposal.plan.keys,
      .despite_unread = force,
      .write_policy = true,
      .ask_paths = ib::check_routing(state_.conf.routing_engine, ib::Severity::error).empty()};
  const v1::AgentAnswer answer =
      TRY(ask(host_, &v1::AgentCall::mutable_apply_tables, order, cancelled));
  proposal.result = rpc::from_wire<ib::ApplyReport>(answer.apply_report());
  // An agent that was restarted is asked again, and by then the first call may have done the work.
  if (proposal.result->outcome == ib::ApplyOutcome::unchanged &&
      (state_.site.own_rules_differ || !proposal.fabric->differences.empty())) {
    proposal.result->outcome = ib::ApplyOutcome::applied;
  }
  if (proposal.result->cause.empty()) {
    state_.conf.enabled = true;
    state_.site.own_rules_differ = false;
  }
  // Standbys come last, so that they never hold tables which the fabric has refused.
  if (proposal.result->cause.empty()) proposal.problems = update_standbys(proposal.plan.keys, true);
  return proposal;
}

Strings FabricControl::standby_problems(bool repair) const {
  if (repair && state_.master)
    return update_standbys(state_.conf.keys, !state_.site.own_rules_differ);
  Strings problems;
  for (const auto& [host, state] : standbys_) {
    if (!state) {
      problems.push_back("a standby cannot be checked: " + state.error().message);
    } else if (state->conf.enabled != state_.conf.enabled ||
               ib::tables_of(state->conf.keys) != ib::tables_of(state_.conf.keys)) {
      problems.push_back(
          fmt::format("the opensm.conf of {} has other tables than that of {}", host, host_));
    } else if (state->site.own_rules_differ && !state_.site.own_rules_differ) {
      problems.push_back(
          fmt::format("the policy of {} has other rules for storage than that of {}", host, host_));
    }
  }
  return problems;
}

// Errors in the planned tables are ones that an administrator has to force. Any others may be a
// slip in a file that opensm has never loaded.
std::optional<std::string> FabricControl::obstacle_to_repair(const ib::Survey& fabric,
                                                             bool as_planned) const {
  const ib::Findings routing = ib::check_routing(state_.conf.routing_engine, ib::Severity::error);
  if (!routing.empty()) return routing.front().message;
  if (as_planned) return std::nullopt;
  const auto plan = ib::make_plan({.raw_tables = ib::keys_text(state_.conf.keys)}, fabric);
  if (plan && !ib::has_error(plan->findings)) return std::nullopt;
  return fmt::format(
      "the tables in the opensm.conf of {} have an error: {}; correct the file, or run: davit qos "
      "apply",
      host_, plan ? plan->findings.front().message : plan.error().message);
}

Strings FabricControl::site_problems(const Result<ib::Plan>& planned) const {
  ib::Findings findings = state_.site.findings;
  // Tables that are not Davit's may well give storage priority on purpose.
  if (planned && asks_for_tables(settings_.policy)) {
    ib::Plan held = *planned;
    held.keys = state_.conf.keys;
    ib::append(findings,
               ib::check_uses(state_.site.uses, settings_.policy.classes, held.keys, held));
    // An engine that is merely unknown was accepted with --force.
    if (ib::routing_needs_lanes(state_.conf.routing_engine)) {
      ib::append(findings, ib::check_routing(state_.conf.routing_engine, ib::Severity::error));
    }
  }
  Strings problems = state_.paths.wrong;
  if (!problems.empty()) {
    problems.emplace_back(
        "opensm has dropped its policy or partitions, or has not read them since an edit; see its "
        "log, and send it SIGHUP");
  }
  for (const ib::Finding& finding : findings) {
    if (finding.severity == ib::Severity::error) problems.push_back(finding.message);
  }
  const auto levels = closable();
  for (const ib::ServiceClass& one : settings_.policy.classes) {
    if (!one.enforce || (levels && (*levels & ib::level_bit(one.sl)) != 0)) continue;
    problems.push_back(fmt::format(
        R"(no node begins to enforce class "{}", since {}; see: davit qos plan)", one.name,
        levels ? "opensm may give its SL to other traffic" : levels.error().message));
  }
  if (state_.site.own_rules_differ) {
    problems.push_back(state_.site.policy_file +
                       " does not hold the planned rules for storage; see: davit qos plan");
  }
  return problems;
}

Result<ib::Verification> FabricControl::verify(bool repair) {
  if (settings_.subnet_managers.empty()) return no_subnet_managers();
  if (repair && settings_.verify_only) {
    return fail(ErrorKind::invalid, "with qos.verify_only, Davit writes to no port");
  }
  ib::Survey fabric = TRY(survey(true));
  const Result<ib::Plan> planned = ib::make_plan(settings_.policy, fabric);
  if (!settings_.verify_only && !state_.conf.enabled) {
    return fail(ErrorKind::conflict, "QoS is off in the opensm.conf of {}; see: davit qos plan",
                host_);
  }
  const ib::FabricTables tables =
      ib::tables_of(settings_.verify_only ? TRY(planned).keys : state_.conf.keys);
  const auto assess = [&] {
    return ib::judge(fabric, ib::expect_configured(tables), settings_.unverifiable);
  };
  ib::Verification result{host_, assess(), settings_.unverifiable};
  if (settings_.verify_only) return result;

  const bool as_planned = planned && ib::tables_of(planned->keys) == tables;
  const auto flaw = repair ? obstacle_to_repair(fabric, as_planned) : std::nullopt;
  const bool writes = repair && !flaw;
  // A standby's file is not what the fabric should hold.
  if (writes && state_.master && !result.fabric.differences.empty()) {
    const v1::AgentAnswer answer = TRY(ask(host_, &v1::AgentCall::mutable_repair_ports));
    fabric = TRY(survey_from(host_));
    result.fabric = assess();
    result.fabric.repaired = rpc::from_wire<ib::PortIds>(answer.repaired().ports());
  }
  result.problems = standby_problems(writes);
  if (flaw && !(result.fabric.differences.empty() && result.problems.empty())) {
    result.problems.push_back("nothing was repaired, because " + *flaw);
  }
  result.paths = state_.paths;
  result.open = fabric.open;
  std::ranges::move(site_problems(planned), std::back_inserter(result.problems));
  if (!state_.running) result.problems.push_back("opensm is not running on " + host_);
  if (!state_.master) {
    result.problems.push_back("the subnet's master is not on " +
                              compress_hostlist(settings_.subnet_managers));
  }
  if (asks_for_tables(settings_.policy) && !as_planned) {
    result.problems.emplace_back(
        "opensm.conf does not hold the planned tables; see: davit qos plan");
  }
  return result;
}

}  // namespace davit::manager
