#include "batch/slurm.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <span>

#include "batch/gres.h"
#include "common/hostlist.h"
#include "common/subprocess.h"

namespace davit::batch {
namespace {

template <class Message>
using Owned = std::unique_ptr<Message, void (*)(Message*)>;

std::string text_of(const char* text) { return text != nullptr ? text : ""; }

// Call it straight after the failed call: libslurm reports through errno.
Failure slurm_failure(std::string_view action) {
  const int code = errno;
  const bool unknown = code == ESLURM_INVALID_JOB_ID || code == ESLURM_INVALID_NODE_NAME;
  const bool refused = code >= ESLURM_INVALID_PARTITION_NAME && code < ESLURMD_KILL_TASK_FAILED &&
                       code != ESLURM_IN_STANDBY_MODE;
  const ErrorKind kind = unknown   ? ErrorKind::not_found
                         : refused ? ErrorKind::failed
                                   : ErrorKind::unavailable;
  return fail(kind, "Slurm cannot {}: {}", action, slurm_strerror(code));
}

Job::State state_of(const slurm_job_info_t& info) {
  const std::uint32_t base = info.job_state & JOB_STATE_BASE;
  if ((info.job_state & JOB_COMPLETING) != 0) return Job::State::ending;
  if (base == JOB_RUNNING || base == JOB_SUSPENDED) return Job::State::running;
  return base == JOB_PENDING ? Job::State::pending : Job::State::ended;
}

// Above what Slurm's own plugins give.
constexpr std::uint32_t kHurriedPriority = NO_VAL - 1;

Strings nodes_in(const char* hostlist) {
  return expand_hostlist(text_of(hostlist)).value_or(Strings{});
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

Needs needs_of(const slurm_job_info_t& info) {
  const bool per_node = (info.pn_min_memory & MEM_PER_CPU) == 0;
  return {nodes_in(info.req_nodes), nodes_in(info.exc_nodes), info.pn_min_cpus,
          per_node ? info.pn_min_memory : 0, resource_names(info.tres_per_node)};
}

// A user can forge the mark, but only to have a hold lifted that they could lift themselves.
bool is_held_at_submission(const slurm_job_info_t& info) {
  return state_of(info) == Job::State::pending && info.priority == 0 &&
         info.state_reason == WAIT_HELD_USER &&
         text_of(info.comment).find("davit: needs a shell change") != std::string::npos;
}

bool is_eligible(const slurm_job_info_t& info) {
  const bool held = info.priority == 0 && info.state_reason != FAIL_BAD_CONSTRAINTS &&
                    !is_held_at_submission(info);
  return state_of(info) == Job::State::pending && !held && text_of(info.dependency).empty() &&
         info.eligible_time <= std::time(nullptr);
}

Job to_job(const slurm_job_info_t& info) {
  const Job::State state = state_of(info);
  return {.id = JobId{info.job_id},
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
          .hurried = info.priority == kHurriedPriority,
          .comment = text_of(info.comment),
          .needs = needs_of(info)};
}

Job to_job_on(const slurm_job_info_t& info, const std::string& node) {
  Job job = to_job(info);
  const Strings& nodes = job.nodes;
  const auto position = static_cast<std::size_t>(std::ranges::find(nodes, node) - nodes.begin());
  job.on_node = position < nodes.size();
  if (job.on_node && position < info.gres_detail_cnt) {
    job.granted = cards_in(text_of(info.gres_detail_str[position]));
  }
  return job;
}

bool is_busy(std::uint32_t state) {
  const std::uint32_t base = state & NODE_STATE_BASE;
  return base == NODE_STATE_ALLOCATED || base == NODE_STATE_MIXED ||
         (state & NODE_STATE_COMPLETING) != 0;
}

Offer offer_shown(const node_info_t& info) {
  Offer offer{own_features(text_of(info.features_act)), cards_in(text_of(info.gres)),
              own_features(text_of(info.features))};
  for (const std::string& active : offer.features) offer.possible.erase(active);
  return offer;
}

std::string state_text(std::uint32_t state) {
  const std::uint32_t base = state & NODE_STATE_BASE;
  const bool busy = is_busy(state);
  if ((state & NODE_STATE_DRAIN) != 0) return busy ? "draining" : "drained";
  if (base == NODE_STATE_DOWN) return "down";
  return busy ? "busy" : base == NODE_STATE_IDLE ? "idle" : "unknown";
}

Node to_node(const node_info_t& info) {
  return {.name = text_of(info.name),
          .state = state_text(info.node_state),
          .down = (info.node_state & NODE_STATE_BASE) == NODE_STATE_DOWN,
          .drained = (info.node_state & NODE_STATE_DRAIN) != 0,
          .reason = printable(text_of(info.reason)),
          .started_at = info.slurmd_start_time,
          .offer = offer_shown(info),
          .busy = is_busy(info.node_state),
          .rebooting =
              (info.node_state & (NODE_STATE_REBOOT_REQUESTED | NODE_STATE_REBOOT_ISSUED)) != 0,
          .booted_at = WallTime(std::chrono::seconds(info.boot_time)),
          .means = {"", split(text_of(info.features_act), ","), info.cpus, info.real_memory,
                    resource_names(info.gres)}};
}

Result<Owned<node_info_msg_t>> load_node(std::string name) {
  node_info_msg_t* message = nullptr;
  if (slurm_load_node_single(&message, name.data(), SHOW_ALL) != SLURM_SUCCESS) {
    return slurm_failure("show node " + name);
  }
  Owned<node_info_msg_t> owned(message, slurm_free_node_info_msg);
  if (message->record_count == 0 || message->node_array[0].name == nullptr) {
    return fail(ErrorKind::not_found, R"(Slurm has no node "{}")", name);
  }
  return owned;
}

job_desc_msg_t job_update(JobId id) {
  job_desc_msg_t update;
  slurm_init_job_desc_msg(&update);
  update.job_id = number(id);
  return update;
}

update_node_msg_t node_update(std::string& name) {
  update_node_msg_t update;
  slurm_init_update_node_msg(&update);
  update.node_names = name.data();
  return update;
}

Result<> send_update(update_node_msg_t& update) {
  if (slurm_update_node(&update) == SLURM_SUCCESS) return {};
  return slurm_failure(fmt::format("update node {}", update.node_names));
}

Result<> set_state(std::string node, std::uint32_t state) {
  update_node_msg_t update = node_update(node);
  update.node_state = state;
  return send_update(update);
}

class Slurm : public BatchSystem {
 public:
  explicit Slurm(Path gres_conf) : gres_conf_(std::move(gres_conf)) {}

  Result<Job> job(JobId id, const std::string& node) override {
    job_info_msg_t* message = nullptr;
    if (slurm_load_job(&message, number(id), SHOW_ALL | SHOW_DETAIL) != SLURM_SUCCESS) {
      return slurm_failure(fmt::format("show job {}", number(id)));
    }
    const Owned<job_info_msg_t> owned(message, slurm_free_job_info_msg);
    // The id of an array or a heterogeneous job brings all of its records.
    for (const auto& info : std::span(message->job_array, message->record_count)) {
      if (info.job_id == number(id)) return to_job_on(info, node);
    }
    return fail(ErrorKind::not_found, "Slurm has no job {}", number(id));
  }

  Result<std::vector<Job>> jobs() override {
    job_info_msg_t* message = nullptr;
    if (slurm_load_jobs(0, &message, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS) {
      return slurm_failure("list jobs");
    }
    const Owned<job_info_msg_t> owned(message, slurm_free_job_info_msg);
    std::vector<Job> found;
    for (const auto& info : std::span(message->job_array, message->record_count)) {
      found.push_back(to_job(info));
    }
    return found;
  }

  Result<> requeue(JobId id) override {
    // Without the flag, a job that was cancelled during its prolog would come back to life.
    if (slurm_requeue(number(id), JOB_RUNNING) == SLURM_SUCCESS) return {};
    return slurm_failure("requeue the job");
  }

  Result<> abort(const Job& job, const std::string& cause) override {
    // The first reaches a waiting srun or salloc. A script that never starts has no output file.
    std::string message = "davit: " + cause;
    if (job.script_host.empty()) slurm_notify_job(number(job.id), message.data());
    std::string comment = job.admin_comment + " " + message;
    job_desc_msg_t update = job_update(job.id);
    update.admin_comment = comment.data();
    slurm_update_job(&update);
    if (slurm_complete_job(number(job.id), W_EXITCODE(1, 0)) == SLURM_SUCCESS) return {};
    return slurm_failure("end the job");
  }

  Result<> release(JobId id) override {
    job_desc_msg_t update = job_update(id);
    update.priority = INFINITE;
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("release job {}", number(id)));
  }

  Result<> hurry(JobId id) override {
    job_desc_msg_t update = job_update(id);
    update.priority = kHurriedPriority;
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("raise the priority of job {}", number(id)));
  }

  Result<> set_comment(JobId id, const std::string& comment) override {
    std::string text = comment;
    job_desc_msg_t update = job_update(id);
    update.comment = text.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("comment on job {}", number(id)));
  }

  Result<Node> node(const std::string& name) override {
    const auto message = TRY(load_node(name));
    return to_node(message->node_array[0]);
  }

  Result<std::vector<Node>> nodes() override {
    node_info_msg_t* message = nullptr;
    if (slurm_load_node(0, &message, SHOW_ALL | SHOW_LOCAL) != SLURM_SUCCESS) {
      return slurm_failure("list nodes");
    }
    const Owned<node_info_msg_t> owned(message, slurm_free_node_info_msg);
    std::vector<Node> found;
    for (const auto& info : std::span(message->node_array, message->record_count)) {
      if (info.name != nullptr) found.push_back(to_node(info));
    }
    return found;
  }

  Result<Offer> publish(const std::string& node, const Offer& offer) override {
    const CardCounts configured = TRY(configured_cards(gres_conf_, node));
    const auto message = TRY(load_node(node));
    const node_info_t& current = message->node_array[0];
    std::string name = node;
    std::set<std::string> listed = offer.possible;
    listed.insert(offer.features.begin(), offer.features.end());
    std::string available = merge_features(text_of(current.features), listed);
    std::string active = merge_features(text_of(current.features_act), offer.features);
    std::string gres = merge_gres(text_of(current.gres), offer.cards, configured);
    Offer written = offer;
    written.cards = cards_in(configured.empty() ? text_of(current.gres) : gres);
    if (configured.empty() && written == offer_shown(current)) return written;

    update_node_msg_t update = node_update(name);
    update.features = available.data();
    update.features_act = active.data();
    // Written even if it looks right: Slurm can show one count and enforce another.
    if (!configured.empty()) update.gres = gres.data();
    TRY(send_update(update));
    return written;
  }

  Result<> drain(const std::string& node, const std::string& reason) override {
    std::string name = node;
    std::string text = reason;
    update_node_msg_t update = node_update(name);
    update.node_state = NODE_STATE_DRAIN;
    update.reason = text.data();
    update.reason_uid = ::getuid();
    return send_update(update);
  }

  Result<> undrain(const std::string& node) override { return set_state(node, NODE_STATE_UNDRAIN); }
  Result<> resume(const std::string& node) override { return set_state(node, NODE_RESUME); }

  // libslurm has no call for it. With ASAP, Slurm would lift any drain afterwards.
  Result<> reboot(const std::string& node) override {
    TRY(output_of({{"scontrol", "reboot", node}}, now() + 1min));
    return {};
  }

  Result<std::map<std::string, std::string>> partitions() override {
    partition_info_msg_t* message = nullptr;
    if (slurm_load_partitions(0, &message, SHOW_ALL) != SLURM_SUCCESS) {
      return slurm_failure("list partitions");
    }
    const Owned<partition_info_msg_t> owned(message, slurm_free_partition_info_msg);
    std::map<std::string, std::string> by_node;
    for (const auto& info : std::span(message->partition_array, message->record_count)) {
      for (const std::string& node : nodes_in(info.nodes))
        by_node[node] += text_of(info.name) + ",";
    }
    return by_node;
  }

  Result<Controller> controller() override {
    slurm_conf_t* conf = nullptr;
    if (slurm_load_ctl_conf(0, &conf) != SLURM_SUCCESS) return slurm_failure("show its settings");
    const Owned<slurm_conf_t> owned(conf, slurm_free_ctl_conf);
    const std::uint16_t seconds = conf->prolog_epilog_timeout;
    return Controller{WallTime(std::chrono::seconds(conf->boot_time)),
                      std::chrono::seconds(seconds >= NO_VAL16 ? 0 : seconds)};
  }

 private:
  Path gres_conf_;
};

Path find_slurm_conf() {
  if (const char* given = std::getenv("SLURM_CONF")) return given;
  // The second is where slurmd keeps what it fetched in a configless cluster.
  for (const char* path : {"/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf"}) {
    if (path_exists(path)) return path;
  }
  return "/etc/slurm/slurm.conf";
}

}  // namespace

Result<std::unique_ptr<BatchSystem>> open_slurm(Path slurm_conf) {
  if (slurm_conf.empty()) slurm_conf = find_slurm_conf();
  // libslurm would end the process.
  if (::access(slurm_conf.c_str(), R_OK) != 0) {
    return fail_errno("cannot read {} (set slurm_conf if it is elsewhere)", slurm_conf.native());
  }
  // libslurm finds the files beside slurm.conf through the variable alone.
  ::setenv("SLURM_CONF", slurm_conf.c_str(), 1);
  slurm_init(slurm_conf.c_str());
  return std::make_unique<Slurm>(slurm_conf.parent_path() / "gres.conf");
}

}  // namespace davit::batch
