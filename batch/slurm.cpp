#include "batch/slurm.h"

#include <slurm/slurm.h>
#include <slurm/slurm_errno.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <span>

#include "batch/gres.h"
#include "batch/slurm_quotas.h"
#include "batch/slurm_records.h"
#include "batch/slurm_release.h"
#include "common/hostlist.h"
#include "common/mutex.h"
#include "common/os/subprocess.h"
#include "common/slurm_file.h"

namespace davit::batch {
namespace {

template <class Message>
using Owned = std::unique_ptr<Message, void (*)(Message*)>;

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
  compat::address(update, id);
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
  // Without accounting, 24.11 would go on showing the reason of the drain.
  std::string no_reason = "none";
  update.reason = no_reason.data();
  return send_update(update);
}

// What `read` makes of Slurm's record of the job.
template <class Read>
auto read_job(JobId id, const Read& read)
    -> Result<std::invoke_result_t<Read, const slurm_job_info_t&>> {
  job_info_msg_t* message = nullptr;
  if (slurm_load_job(&message, compat::argument(id), SHOW_ALL | SHOW_DETAIL) != SLURM_SUCCESS) {
    return slurm_failure(fmt::format("show job {}", number(id)));
  }
  const Owned<job_info_msg_t> owned(message, slurm_free_job_info_msg);
  // The id of an array or a heterogeneous job brings all of its records.
  for (const auto& info : std::span(message->job_array, message->record_count)) {
    if (compat::id_of(info) == id) return read(info);
  }
  return fail(ErrorKind::not_found, "Slurm has no job {}", number(id));
}

// Slurm writes such as 1,4-20:2%5, and cuts a long list short.
bool lists_task(const std::string& list, std::uint32_t task) {
  return std::ranges::any_of(split(list.substr(0, list.find('%')), ","), [&](const auto& range) {
    const Strings numbers = split(range, "-:");
    const auto at = [&](std::size_t index, std::uint32_t otherwise) {
      return index < numbers.size() ? parse_integer<std::uint32_t>(numbers[index]).value_or(0)
                                    : otherwise;
    };
    const std::uint32_t first = at(0, 0);
    return range.ends_with("...") ||
           (first <= task && task <= at(1, first) && (task - first) % std::max(at(2, 1), 1U) == 0);
  });
}

// The bits of AccountingStorageEnforce, which are in no public header.
enum class Enforced : unsigned { associations = 1, limits = 2, safe = 16 };

bool enforces(const slurm_conf_t& conf, Enforced what) {
  return (conf.accounting_storage_enforce & static_cast<unsigned>(what)) != 0 &&
         text_of(conf.accounting_storage_type).ends_with("slurmdbd");
}

Result<Owned<slurm_conf_t>> load_conf() {
  slurm_conf_t* conf = nullptr;
  if (slurm_load_ctl_conf(0, &conf) != SLURM_SUCCESS) return slurm_failure("show its settings");
  return Owned<slurm_conf_t>(conf, compat::free_conf);
}

// slurmctld sends only what has changed after the time of its last answer. If its clock was ahead
// then, that would be nothing for long.
std::time_t unless_ahead(std::time_t answered_at) {
  constexpr std::time_t kSkew = 5;
  return answered_at > std::time(nullptr) + kSkew ? 0 : answered_at;
}

std::string resources_of_other_parts(const Job& job, std::span<const Job> jobs) {
  if (job.first_part == JobId{}) return "";
  Strings lists;
  for (const Job& other : jobs) {
    if (other.is_sibling_of(job)) lists.push_back(other.trackable_resources);
  }
  return join(lists, ",");
}

class Slurm : public BatchSystem {
 public:
  explicit Slurm(Path gres_conf) : gres_conf_(std::move(gres_conf)) {}

  Result<Job> job(JobId id, const std::string& node) override {
    return read_job(id, [&](const slurm_job_info_t& info) { return to_job_on(info, node); });
  }

  Result<JobId> array_task(JobId array, std::uint32_t task) override {
    job_info_msg_t* message = nullptr;
    if (slurm_load_job(&message, compat::argument(array), SHOW_ALL) != SLURM_SUCCESS) {
      return slurm_failure(fmt::format("show job {}", number(array)));
    }
    const Owned<job_info_msg_t> owned(message, slurm_free_job_info_msg);
    // The tasks that have not started share one record, which has the array's id.
    bool may_be_waiting = false;
    for (const auto& info : std::span(message->job_array, message->record_count)) {
      if (info.array_task_id == task) return compat::id_of(info);
      may_be_waiting = may_be_waiting || lists_task(text_of(info.array_task_str), task);
    }
    if (may_be_waiting) return array;
    return fail(ErrorKind::not_found, "Slurm has no task {} of job {}", task, number(array));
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

  Result<std::vector<Job>> relevant_jobs() override {
    const MutexLock lock(listing_);
    // Slurm does not count every new reason of a waiting job as a change.
    constexpr std::time_t kLongestWait = 300;
    if (std::ranges::any_of(relevant_, &Job::eligible) &&
        std::time(nullptr) > listed_at_ + kLongestWait) {
      listed_at_ = 0;
    }
    job_info_msg_t* message = nullptr;
    if (slurm_load_jobs(unless_ahead(listed_at_), &message, SHOW_ALL | SHOW_LOCAL) !=
        SLURM_SUCCESS) {
      if (errno != SLURM_NO_CHANGE_IN_DATA) return slurm_failure("list jobs");
      return relevant_;
    }
    const Owned<job_info_msg_t> owned(message, slurm_free_job_info_msg);
    listed_at_ = message->last_update;
    relevant_ = verdicts_.read({message->job_array, message->record_count});
    return relevant_;
  }

  Result<std::map<JobId, std::string>> exceeded_quotas(std::span<const Job> jobs,
                                                       const Schedule& schedule) override {
    const auto conf = TRY(load_conf());
    std::map<JobId, std::string> exceeded;
    if (!enforces(*conf, Enforced::limits)) return exceeded;
    assoc_mgr_info_request_msg_t request{.flags =
                                             ASSOC_MGR_INFO_FLAG_ASSOC | ASSOC_MGR_INFO_FLAG_QOS};
    assoc_mgr_info_msg_t* message = nullptr;
    if (slurm_load_assoc_mgr_info(&request, &message) != SLURM_SUCCESS) {
      return slurm_failure("show its quotas");
    }
    const Owned<assoc_mgr_info_msg_t> owned(message, slurm_free_assoc_mgr_info_msg);
    for (const Job& job : jobs) {
      const std::string beside = resources_of_other_parts(job, jobs);
      std::set<std::string> quotas;
      for (const Partition& partition : schedule.partitions) {
        if (contains(split(job.partition, ","), partition.name))
          quotas.insert(
              exceeded_quota(*message, job, beside, partition, enforces(*conf, Enforced::safe)));
      }
      if (!quotas.empty() && !quotas.contains("")) exceeded[job.id] = *quotas.begin();
    }
    return exceeded;
  }

  Result<> requeue(JobId id) override {
    // Without the flag, a job that was cancelled during its prolog would come back to life.
    if (slurm_requeue(compat::argument(id), JOB_RUNNING) == SLURM_SUCCESS) return {};
    return slurm_failure("requeue the job");
  }

  Result<> abort(const Job& job, const std::string& cause) override {
    // The first reaches a waiting srun or salloc. A script that never starts has no output file.
    if (job.script_host.empty()) std::ignore = notify(job.id, cause);
    std::ignore = add_remark(job, cause);
    if (compat::complete_job(job.id, W_EXITCODE(1, 0)) == SLURM_SUCCESS) return {};
    return slurm_failure("end the job");
  }

  Result<> signal(JobId id, JobSignal signal) override {
    if (slurm_kill_job(compat::argument(id), static_cast<std::uint16_t>(signal.number),
                       signal.to_script ? KILL_JOB_BATCH : KILL_STEPS_ONLY) == SLURM_SUCCESS) {
      return {};
    }
    return slurm_failure("signal the job");
  }

  Result<std::string> script(JobId id) override {
    char* bytes = nullptr;
    std::size_t size = 0;
    FILE* stream = ::open_memstream(&bytes, &size);
    if (stream == nullptr) return fail_errno("cannot hold the job's script");
    Result<std::string> text;
    if (slurm_job_batch_script(stream, compat::argument(id)) != SLURM_SUCCESS) {
      text = slurm_failure("show the job's script");
    }
    std::ignore = std::fclose(stream);
    if (text) text->assign(bytes, size);
    std::free(bytes);  // NOLINT(cppcoreguidelines-no-malloc)
    return text;
  }

  Result<> notify(JobId id, const std::string& text) override {
    std::string message = "davit: " + text;
    if (slurm_notify_job(compat::argument(id), message.data()) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("write to the output of job {}", number(id)));
  }

  Result<> add_remark(const Job& job, const std::string& text) override {
    std::string comment = fmt::format("{} davit: {}", job.admin_comment, text);
    job_desc_msg_t update = job_update(job.id);
    update.admin_comment = comment.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("update job {}", number(job.id)));
  }

  Result<> release(JobId id) override {
    job_desc_msg_t update = job_update(id);
    update.priority = INFINITE;
    const auto [job, has_own_preference] = TRY(read_job(id, [](const slurm_job_info_t& info) {
      return std::pair(to_job(info), names_loaded_firmware(text_of(info.prefer)));
    }));
    // 24.11 would hold it again if its preferred nodes can never fit it.
    std::string no_preference;
    if (job.held_as_unrunnable && has_own_preference) update.prefer = no_preference.data();
    std::string comment = without_hold_mark(job.comment);
    if (job.held_at_submission) update.comment = comment.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("release job {}", number(id)));
  }

  Result<> set_priority(JobId id, std::uint32_t priority) override {
    job_desc_msg_t update = job_update(id);
    update.priority = priority;
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("set the priority of job {}", number(id)));
  }

  Result<> drop_preference(JobId id) override {
    std::string none;
    job_desc_msg_t update = job_update(id);
    update.prefer = none.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("update job {}", number(id)));
  }

  Result<> move_to_top(JobId id) override { return set_priority(id, kTopPriority); }

  Result<> set_comment(JobId id, const std::string& comment) override {
    std::string text = comment;
    job_desc_msg_t update = job_update(id);
    update.comment = text.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("comment on job {}", number(id)));
  }

  Result<> change_version(JobId id, const std::string& admin_comment, const FirmwareId& from,
                          const FirmwareId& to) override {
    auto [features, prefer] = TRY(read_job(id, [&](const slurm_job_info_t& info) {
      return std::pair(with_version(text_of(info.features), from, to),
                       with_version(text_of(info.prefer), from, to));
    }));
    std::string comment = admin_comment;
    job_desc_msg_t update = job_update(id);
    update.admin_comment = comment.data();
    update.features = features.data();
    if (!prefer.empty()) update.prefer = prefer.data();
    if (slurm_update_job(&update) == SLURM_SUCCESS) return {};
    return slurm_failure(fmt::format("change job {}", number(id)));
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
    return write_offer(node, offer, /*is_new=*/true);
  }

  Result<Offer> publish_again(const std::string& node, const Offer& offer) override {
    return write_offer(node, offer, /*is_new=*/false);
  }

  Result<> publish_features(const Strings& nodes, const Node& one_of_them,
                            const Offer& offer) override {
    std::string names = compress_hostlist(nodes);
    std::set<std::string> listed = offer.possible;
    listed.insert(offer.features.begin(), offer.features.end());
    std::string available = merge_features(one_of_them.listed_features, listed);
    std::string active = merge_features(join(one_of_them.capacity.features, ","), offer.features);
    update_node_msg_t update = node_update(names);
    update.features = available.data();
    update.features_act = active.data();
    return send_update(update);
  }

  Result<> drain(const std::string& node, const std::string& reason) override {
    std::string name = node;
    std::string text = reason;
    update_node_msg_t update = node_update(name);
    update.node_state = NODE_STATE_DRAIN;
    update.reason = text.data();
    compat::sign_reason(update);
    return send_update(update);
  }

  Result<> undrain(const std::string& node) override { return set_state(node, NODE_STATE_UNDRAIN); }
  Result<> resume(const std::string& node) override { return set_state(node, NODE_RESUME); }

  // libslurm has no call for it. With ASAP, Slurm would lift any drain afterwards.
  Result<> reboot(const std::string& node) override {
    TRY(output_of({{"scontrol", "reboot", node}}, now() + 1min));
    return {};
  }

  Result<Schedule> schedule() override {
    partition_info_msg_t* partitions = nullptr;
    if (slurm_load_partitions(0, &partitions, SHOW_ALL) != SLURM_SUCCESS) {
      return slurm_failure("list partitions");
    }
    const Owned<partition_info_msg_t> owned(partitions, slurm_free_partition_info_msg);
    reserve_info_msg_t* reservations = nullptr;
    if (slurm_load_reservations(0, &reservations) != SLURM_SUCCESS) {
      return slurm_failure("list reservations");
    }
    const Owned<reserve_info_msg_t> also_owned(reservations, slurm_free_reservation_info_msg);
    Schedule found;
    std::ranges::transform(std::span(partitions->partition_array, partitions->record_count),
                           std::back_inserter(found.partitions), to_partition);
    std::ranges::transform(std::span(reservations->reservation_array, reservations->record_count),
                           std::back_inserter(found.reservations), to_reservation);
    return found;
  }

  Result<Controller> controller() override {
    const auto conf = TRY(load_conf());
    const std::uint16_t seconds = compat::prolog_timeout(*conf);
    return Controller{WallTime(std::chrono::seconds(conf->boot_time)),
                      std::chrono::seconds(seconds >= NO_VAL16 ? 0 : seconds),
                      conf->reboot_program != nullptr,
                      enforces(*conf, Enforced::associations),
                      (conf->private_data & PRIVATE_DATA_JOBS) != 0,
                      (conf->private_data & PRIVATE_DATA_NODES) != 0,
                      text_of(conf->priority_type) == "priority/basic"};
  }

  Result<bool> was_reconfigured() override {
    slurm_conf_t* conf = nullptr;
    if (slurm_load_ctl_conf(unless_ahead(conf_read_at_), &conf) != SLURM_SUCCESS) {
      if (errno != SLURM_NO_CHANGE_IN_DATA) return slurm_failure("show its settings");
      return false;
    }
    conf_read_at_ = conf->last_update;
    compat::free_conf(conf);
    return true;
  }

  // A trial submission is the only message that reaches davit.lua, which refuses this one.
  void confirm_features() override {
    job_desc_msg_t trial;
    slurm_init_job_desc_msg(&trial);
    std::string name = "davit:features-restored";
    trial.name = name.data();
    trial.user_id = ::getuid();
    trial.group_id = ::getgid();
    will_run_response_msg_t* response = nullptr;
    if (slurm_job_will_run2(&trial, &response) == SLURM_SUCCESS)
      slurm_free_will_run_response_msg(response);
  }

 private:
  Result<Offer> write_offer(const std::string& node, const Offer& offer, bool is_new) const {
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
    // Slurm can show one count and enforce another, but only around a count that was lowered.
    const bool count_holds = configured.empty() || (!is_new && written.cards == configured);
    if (count_holds && written == offer_shown(current)) return written;
    if (!configured.contains("")) written.cards.erase("");

    update_node_msg_t update = node_update(name);
    update.features = available.data();
    update.features_act = active.data();
    if (!configured.empty()) update.gres = gres.data();
    TRY(send_update(update));
    return written;
  }

  const Path gres_conf_;
  std::atomic<std::time_t> conf_read_at_ = 0;
  Mutex listing_;
  std::time_t listed_at_ DAVIT_GUARDED_BY(listing_) = 0;
  VerdictMemory verdicts_ DAVIT_GUARDED_BY(listing_);
  std::vector<Job> relevant_ DAVIT_GUARDED_BY(listing_);
};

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
