#include "batch/slurm_quotas.h"

#include <slurm/slurmdb.h>

#include <cmath>

#include "batch/slurm_records.h"

namespace davit::batch {
namespace {

// Null if the list has none that `matches`.
template <class Record>
const Record* find_record(auto* list, const auto& matches) {
  if (list == nullptr) return nullptr;
  auto* iterator = slurm_list_iterator_create(list);
  const Record* record = nullptr;
  do {
    record = static_cast<const Record*>(slurm_list_next(iterator));
  } while (record != nullptr && !matches(*record));
  slurm_list_iterator_destroy(iterator);
  return record;
}

// Slurm counts memory in MiB, and prints it with a unit.
double amount_in(const std::string& text) {
  char* unit = nullptr;
  const double number = std::strtod(text.c_str(), &unit);
  const std::size_t power = std::string_view("MGTP").find(*unit);
  return power == std::string_view::npos ? number
                                         : std::ldexp(number, 10 * static_cast<int>(power));
}

double total_of(const std::string& name, const std::string& list) {
  double total = 0;
  for (const std::string& entry : split(list, ",")) {
    if (entry.starts_with(name + "=")) total += amount_in(entry.substr(name.size() + 1));
  }
  return total;
}

// Holds a job's demand for one resource against limits, in the order of their precedence.
class QuotaCheck {
 public:
  QuotaCheck(const Job& job, Duration run, bool safe, std::size_t index, std::string name,
             double wanted, double beside)
      : job_(job),
        safe_(safe),
        index_(index),
        name_(std::move(name)),
        wanted_(wanted),
        together_(wanted + beside),
        wanted_minutes_(wanted * std::chrono::duration<double, std::ratio<60>>(run).count()) {}

  const std::string& exceeded() const { return exceeded_; }

  void apply(const slurmdb_qos_rec_t& qos) {
    owner_ = "QOS " + text_of(qos.name);
    check_group(qos, /*factor=*/1);
    check_job(qos.max_tres_pj_ctld, qos.max_tres_pn_ctld, qos.max_tres_mins_pj_ctld, /*factor=*/1);
    using Use = slurmdb_used_limits_t;
    const Use* user = find_record<Use>(qos.usage->user_limit_list,
                                       [&](const Use& use) { return use.uid == job_.user; });
    const Use* account = find_record<Use>(qos.usage->acct_limit_list, [&](const Use& use) {
      return text_of(use.acct) == job_.account;
    });
    const auto in_use = [&](const Use* use) { return use != nullptr ? at(use->tres) : 0; };
    check("MaxTRESPerUser", qos.max_tres_pu_ctld, together_ + in_use(user));
    check("MaxTRESPerAccount", qos.max_tres_pa_ctld, together_ + in_use(account));
    overridden_.merge(std::exchange(checked_, {}));
    if (!factor_ && qos.limit_factor > 0 && qos.limit_factor < NO_VAL) factor_ = qos.limit_factor;
  }

  // A user's own association has inherited its parents' limits for a single job.
  void apply(const slurmdb_assoc_rec_t& association, bool is_own) {
    owner_ = association.user != nullptr ? "user " + text_of(association.user)
                                         : "account " + text_of(association.acct);
    check_group(association, factor_.value_or(1));
    if (!is_own) return;
    check_job(association.max_tres_ctld, association.max_tres_pn_ctld,
              association.max_tres_mins_ctld, factor_.value_or(1));
  }

 private:
  double at(const auto* counts) const {
    return counts != nullptr ? static_cast<double>(counts[index_]) : 0;
  }

  void check_group(const auto& group, double factor) {
    const double running = at(group.usage->grp_used_tres_run_secs) / 60;
    const double spent = std::floor(at(group.usage->usage_tres_raw) / 60);
    // The job may be on nodes that the group has already.
    const double in_use = name_ == "node" ? 0 : at(group.usage->grp_used_tres);
    check("GrpTRES", group.grp_tres_ctld, (together_ + in_use) / factor);
    check("GrpTRESRunMins", group.grp_tres_run_mins_ctld, wanted_minutes_ + running);
    check("GrpTRESMins", group.grp_tres_mins_ctld, spent + (safe_ ? running + wanted_minutes_ : 1));
  }

  void check_job(const std::uint64_t* in_all, const std::uint64_t* on_a_node,
                 const std::uint64_t* minutes, double factor) {
    check("MaxTRES", in_all, wanted_ / factor);
    check("MaxTRESPerNode", on_a_node, std::floor(wanted_ / std::max(job_.node_count, 1U)));
    // A job without a time limit is given one that fits.
    check("MaxTRESMins", minutes, job_.time_limit ? wanted_minutes_ : 0);
  }

  void check(std::string_view kind, const std::uint64_t* limits, double needed) {
    if (limits == nullptr || limits[index_] == INFINITE64 || overridden_.contains(kind)) return;
    checked_.insert(kind);
    if (exceeded_.empty() && needed > at(limits))
      exceeded_ = fmt::format("{}={}={} of {}", kind, name_, limits[index_], owner_);
  }

  const Job& job_;
  const bool safe_;
  const std::size_t index_;
  const std::string name_;
  const double wanted_;
  const double together_;
  const double wanted_minutes_;
  std::string owner_;
  std::optional<double> factor_;  // A QOS's, for the limits of associations.
  // A kind of limit that a QOS sets replaces that kind in all that come after it.
  std::set<std::string_view> checked_;
  std::set<std::string_view> overridden_;
  std::string exceeded_;
};

std::vector<const slurmdb_qos_rec_t*> qos_in_order(const assoc_mgr_info_msg_t& accounting,
                                                   const Job& job, const Partition& partition) {
  const auto named = [&](const std::string& name) {
    return find_record<slurmdb_qos_rec_t>(accounting.qos_list,
                                          [&](auto& qos) { return text_of(qos.name) == name; });
  };
  std::vector order{named(partition.own_qos), named(job.qos)};
  if (order[1] != nullptr && (order[1]->flags & QOS_FLAG_OVER_PART_QOS) != 0)
    std::ranges::reverse(order);
  std::erase(order, nullptr);
  return order;
}

// From the job's own up to the root.
std::vector<const slurmdb_assoc_rec_t*> associations_of(const assoc_mgr_info_msg_t& accounting,
                                                        const Job& job) {
  const auto with_id = [&](std::uint32_t id) {
    return find_record<slurmdb_assoc_rec_t>(accounting.assoc_list,
                                            [&](auto& one) { return one.id == id; });
  };
  std::vector<const slurmdb_assoc_rec_t*> chain;
  for (const auto* next = with_id(job.association); next != nullptr && !contains(chain, next);
       next = with_id(next->parent_id)) {
    chain.push_back(next);
  }
  return chain;
}

}  // namespace

std::string exceeded_quota(const assoc_mgr_info_msg_t& accounting, const Job& job,
                           const std::string& beside, const Partition& partition, bool safe) {
  const std::span names(accounting.tres_names, accounting.tres_cnt);
  const auto all_qos = qos_in_order(accounting, job, partition);
  const auto associations = associations_of(accounting, job);
  for (const std::string& entry : split(job.trackable_resources, ",")) {
    const std::string name = entry.substr(0, entry.find('='));
    const auto known = std::ranges::find(names, name, text_of);
    if (known == names.end() || name == entry) continue;
    QuotaCheck check(job, partition.time_limit_of(job), safe, known - names.begin(), name,
                     total_of(name, entry), total_of(name, beside));
    for (const auto* qos : all_qos) check.apply(*qos);
    for (const auto* one : associations) check.apply(*one, /*is_own=*/one == associations[0]);
    if (!check.exceeded().empty()) return check.exceeded();
  }
  return "";
}

}  // namespace davit::batch
