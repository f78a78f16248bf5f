#include "batch/slurm_records.h"

#include <array>
#include <cstring>

#include "batch/gres.h"
#include "batch/slurm_release.h"
#include "common/hostlist.h"

namespace davit::batch {
namespace {

Job::State state_of(const slurm_job_info_t& info) {
  const std::uint32_t base = info.job_state & JOB_STATE_BASE;
  if ((info.job_state & JOB_COMPLETING) != 0) return Job::State::ending;
  if (base == JOB_RUNNING || base == JOB_SUSPENDED) return Job::State::running;
  return base == JOB_PENDING ? Job::State::pending : Job::State::ended;
}

// "gres:gpu:a100:2" and "gpu:2(S:0)" both name gpu.
Strings resource_names(const char* list) {
  Strings names;
  for (const std::string& entry : split(text_of(list), ",")) {
    const Strings fields = split(entry, ":/=(");
    const std::size_t name = !fields.empty() && fields[0] == "gres" ? 1 : 0;
    if (name < fields.size()) names.push_back(fields[name]);
  }
  return names;
}

JobRequirements needs_of(const slurm_job_info_t& info) {
  const bool per_node = (info.pn_min_memory & MEM_PER_CPU) == 0;
  return {nodes_in(info.req_nodes), nodes_in(info.exc_nodes), info.pn_min_cpus,
          per_node ? info.pn_min_memory : 0, resource_names(info.tres_per_node)};
}

// As davit.lua writes them.
constexpr std::array<std::string_view, 4> kHoldMarks{
    "davit: needs a shell change", "davit: waits for its image", "davit: waits for its cards",
    "davit: waits for the nodes' features"};

// A user can forge the mark, but only to have a hold lifted that they could lift themselves.
bool is_held_at_submission(const slurm_job_info_t& info) {
  const std::string comment = text_of(info.comment);
  return state_of(info) == Job::State::pending && info.priority == 0 &&
         info.state_reason == WAIT_HELD_USER && without_hold_mark(comment) != comment;
}

bool is_held_without_cause(const slurm_job_info_t& info) {
  return state_of(info) == Job::State::pending && info.priority == 0 &&
         (info.state_reason == WAIT_HELD || info.state_reason == WAIT_NO_REASON) &&
         text_of(info.state_desc).empty();
}

// Slurm gives these reasons only once a job has passed its limits.
bool waits_for_nodes(const slurm_job_info_t& info) {
  constexpr auto kReasons = std::to_array<std::uint32_t>(
      {FAIL_BAD_CONSTRAINTS, WAIT_PRIORITY, WAIT_RESOURCES, WAIT_NODE_NOT_AVAIL});
  return state_of(info) == Job::State::pending && contains(kReasons, info.state_reason);
}

bool is_eligible(const slurm_job_info_t& info) {
  const bool held = info.priority == 0 && info.state_reason != FAIL_BAD_CONSTRAINTS &&
                    !is_held_at_submission(info);
  return state_of(info) == Job::State::pending && !held && text_of(info.dependency).empty() &&
         info.eligible_time <= std::time(nullptr);
}

bool is_relevant(const slurm_job_info_t& info) {
  const auto has = [](const char* text, const char* word) {
    return text != nullptr && std::strstr(text, word) != nullptr;
  };
  // Another part of a heterogeneous job may be the one that asks.
  return state_of(info) == Job::State::running || has(info.admin_comment, "davit:") ||
         info.het_job_id != 0;
}

std::optional<Duration> minutes_of(std::uint32_t minutes) {
  if (minutes == NO_VAL || minutes == INFINITE) return std::nullopt;
  return std::chrono::minutes(minutes);
}

std::set<std::string> node_set(const char* hostlist) {
  const Strings nodes = nodes_in(hostlist);
  return {nodes.begin(), nodes.end()};
}

Partition::Access access_of(const char* allowed, const char* denied) {
  return {split(text_of(allowed) == "ALL" ? "" : text_of(allowed), ","),
          split(text_of(denied), ",")};
}

bool is_busy(std::uint32_t state) {
  const std::uint32_t base = state & NODE_STATE_BASE;
  return base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
         (state & NODE_STATE_COMPLETING) != 0;
}

std::string state_text(std::uint32_t state) {
  const std::uint32_t base = state & NODE_STATE_BASE;
  const bool busy = is_busy(state);
  if ((state & NODE_STATE_DRAIN) != 0) return busy ? "draining" : "drained";
  if (base == NODE_STATE_DOWN) return "down";
  return busy ? "busy" : base == NODE_STATE_IDLE ? "idle" : "unknown";
}

}  // namespace

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

Strings nodes_in(const char* hostlist) {
  return expand_hostlist(text_of(hostlist)).value_or(Strings{});
}

Job to_job(const slurm_job_info_t& info) {
  const Job::State state = state_of(info);
  return {.id = compat::id_of(info),
          .run = info.restart_cnt,
          .user = info.user_id,
          .state = state,
          .held_as_unrunnable = state == Job::State::pending && info.priority == 0 &&
                                info.state_reason == FAIL_BAD_CONSTRAINTS,
          .held_at_submission = is_held_at_submission(info),
          .script_host = info.batch_flag != 0 ? text_of(info.batch_host) : "",
          .started_at = WallTime(std::chrono::seconds(info.start_time)),
          .node_count = info.num_nodes,
          .admin_comment = text_of(info.admin_comment),
          .constraint = text_of(info.features),
          .group = info.group_id,
          .name = printable(text_of(info.name)),
          .account = text_of(info.account),
          .partition = text_of(info.partition),
          .requeueable = info.batch_flag != 0 && info.requeue != 0,
          .ends_at = WallTime(std::chrono::seconds(info.end_time)),
          .nodes = nodes_in(info.nodes),
          .submitted_at = WallTime(std::chrono::seconds(info.submit_time)),
          .eligible = is_eligible(info),
          .at_top = info.priority == kTopPriority,
          .comment = text_of(info.comment),
          .needs = needs_of(info),
          .state_name = text_of(slurm_job_state_string(info.job_state & JOB_STATE_BASE)),
          .reason = text_of(compat::reason_name(info.state_reason)),
          .dependency = printable(text_of(info.dependency)),
          .judged = waits_for_nodes(info),
          .over_a_limit =
              info.priority != 0 && info.state_reason != WAIT_NO_REASON && !waits_for_nodes(info),
          .preference_failed = state == Job::State::pending && info.priority != 0 &&
                               info.state_reason == FAIL_BAD_CONSTRAINTS &&
                               names_loaded_firmware(text_of(info.prefer)),
          .priority = info.priority,
          .niced = info.nice != NICE_OFFSET,
          .qos = text_of(info.qos),
          .reservation = text_of(info.resv_name),
          .time_limit = info.time_limit == INFINITE ? Duration::max() : minutes_of(info.time_limit),
          .association = info.assoc_id,
          .trackable_resources = text_of(info.tres_req_str),
          .held_without_cause = is_held_without_cause(info),
          .first_part = JobId{info.het_job_id},
          .preempted = info.preempt_time != 0 && info.preempt_time >= info.start_time};
}

std::vector<Job> VerdictMemory::read(std::span<const slurm_job_info_t> listing) {
  std::vector<Job> jobs;
  std::map<JobId, Verdict> verdicts;
  for (const slurm_job_info_t& info : listing) {
    if (!is_relevant(info)) continue;
    Job& job = jobs.emplace_back(to_job(info));
    if (!job.eligible) continue;
    const auto last = last_.find(job.id);
    if (info.state_reason == WAIT_NO_REASON && info.priority != 0 && last != last_.end())
      job.judged = last->second.judged || info.last_sched_eval > last->second.evaluated_at;
    verdicts[job.id] = {info.last_sched_eval, job.judged};
  }
  last_ = std::move(verdicts);
  return jobs;
}

Job to_job_on(const slurm_job_info_t& info, const std::string& node) {
  Job job = to_job(info);
  const Strings& nodes = job.nodes;
  const auto position = static_cast<std::size_t>(std::ranges::find(nodes, node) - nodes.begin());
  job.on_node = position < nodes.size();
  if (job.on_node && info.batch_flag != 0) {
    std::array<char, 4096> path{};
    slurm_get_job_stdout(path.data(), path.size(), const_cast<slurm_job_info_t*>(&info));
    job.output = path.data();
  }
  if (job.on_node && position < info.gres_detail_cnt) {
    job.granted = cards_in(text_of(info.gres_detail_str[position]));
  }
  return job;
}

Offer offer_shown(const node_info_t& info) {
  Offer offer{own_features(text_of(info.features_act)), cards_in(text_of(info.gres)),
              own_features(text_of(info.features))};
  for (const std::string& active : offer.features) offer.possible.erase(active);
  return offer;
}

Partition to_partition(const partition_info_t& info) {
  return {text_of(info.name),
          node_set(info.nodes),
          (info.state_up & PARTITION_SCHED) != 0,
          minutes_of(info.max_time),
          minutes_of(info.default_time),
          info.min_nodes,
          info.max_nodes,
          access_of(info.allow_accounts, info.deny_accounts),
          access_of(info.allow_qos, info.deny_qos),
          text_of(info.qos_char)};
}

Reservation to_reservation(const reserve_info_t& info) {
  return {text_of(info.name), node_set(info.node_list),
          WallTime(std::chrono::seconds(info.start_time)),
          WallTime(std::chrono::seconds(info.end_time)), (info.flags & RESERVE_FLAG_FLEX) != 0};
}

std::string without_hold_mark(const std::string& comment) {
  for (const std::string_view mark : kHoldMarks) {
    const std::string after_own = fmt::format(" ({})", mark);
    if (comment == mark) return "";
    if (comment.ends_with(after_own)) return comment.substr(0, comment.size() - after_own.size());
  }
  return comment;
}

Node to_node(const node_info_t& info) {
  const bool down = (info.node_state & NODE_STATE_BASE) == NODE_STATE_DOWN;
  const bool drained = (info.node_state & NODE_STATE_DRAIN) != 0;
  const bool asleep = (info.node_state & (NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_DOWN |
                                          NODE_STATE_POWERING_UP)) != 0;
  // Later releases keep the reason of a node that is back in service.
  const bool has_reason = down || drained || (info.node_state & NODE_STATE_FAIL) != 0;
  return {.name = text_of(info.name),
          .state = state_text(info.node_state),
          .down = down,
          .drained = drained,
          .reason = has_reason ? printable(text_of(info.reason)) : "",
          .started_at = info.slurmd_start_time,
          .offer = offer_shown(info),
          .busy = is_busy(info.node_state),
          .rebooting =
              (info.node_state & (NODE_STATE_REBOOT_REQUESTED | NODE_STATE_REBOOT_ISSUED)) != 0,
          .booted_at = WallTime(std::chrono::seconds(info.boot_time)),
          .capacity = {"", split(text_of(info.features_act), ","), info.cpus, info.real_memory,
                       resource_names(info.gres)},
          .away = down || asleep || (info.node_state & NODE_STATE_NO_RESPOND) != 0 ||
                  (info.node_state & NODE_STATE_BASE) == NODE_STATE_UNKNOWN,
          .listed_features = text_of(info.features),
          .asleep = asleep && !down};
}

}  // namespace davit::batch
