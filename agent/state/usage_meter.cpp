#include "agent/state/usage_meter.h"

namespace davit::agent {
namespace {

std::string usage_name(const std::optional<fpga::Image>& image) {
  if (!image) return "(none)";
  return image->firmware.name.empty() ? "(own)" : image->firmware.name;
}

auto subject_of(const UsageRow& row) { return std::tuple(row.user, row.firmware, row.account); }

}  // namespace

void UsageMeter::follow(const fpga::Card& card, const Clock& clock, WallTime ended) {
  const WallTime time = clock.wall_now();
  const auto uptime = std::chrono::floor<Duration>(clock.now().time_since_epoch());
  if (const auto found = std::ranges::find(running, card.index, &Running::card);
      found != running.end()) {
    const Duration elapsed = found->counted_until_uptime > 0ms
                                 ? uptime - found->counted_until_uptime
                                 : std::min(time - found->counted_until, uptime);
    const WallTime end = std::min(time, ended);
    for (WallTime from = time - elapsed; from < end;) {
      const WallTime until = std::min<WallTime>(end, hour_of(from) + 1h);
      add(from, {.user = found->user,
                 .firmware = found->firmware,
                 .usage = {.card_ms = (until - from).count()},
                 .account = found->account});
      from = until;
    }
    running.erase(found);
  }
  if (card.in_use()) {
    running.push_back({card.index, card.lease->user, usage_name(card.lease->image), time, uptime,
                       card.lease->account});
  }
}

void UsageMeter::count_load(const fpga::Card& card, const fpga::Image& image, WallTime time) {
  add(time, {.user = card.lease ? std::optional(card.lease->user) : std::nullopt,
             .firmware = usage_name(image),
             .usage = {.loads = 1},
             .account = card.lease ? card.lease->account : ""});
}

void UsageMeter::count_job(const fpga::Lease& lease, Duration queued, Duration setup,
                           WallTime time) {
  add(time,
      {.user = lease.user,
       .firmware = usage_name(lease.image),
       .usage = {.jobs = 1, .queue_ms = std::max(queued, 0ms).count(), .setup_ms = setup.count()},
       .account = lease.account});
}

void UsageMeter::seal(WallTime time) {
  if (open.empty() || !sealed.rows.empty()) return;
  if (sealed.epoch == 0) sealed.epoch = unix_ms(time);
  // From the clock, so that a state which a power cut has set back repeats no id.
  sealed.id = std::max(sealed.id + 1, unix_ms(time));
  sealed.rows = std::exchange(open, {});
}

void UsageMeter::add(WallTime time, UsageRow more) {
  // The manager would refuse the whole batch for a time before 1970, or for an odd name. Where
  // Slurm does not enforce accounts, a user can name any.
  more.start_ms = unix_ms(hour_of(std::max(time, WallTime())));
  more.account =
      percent_encoded(more.account) == more.account && more.account.size() <= kLongestUsageName
          ? more.account
          : "(other)";
  for (UsageRow& row : open) {
    if (row.start_ms != more.start_ms || subject_of(row) != subject_of(more)) continue;
    row.usage += more.usage;
    return;
  }
  open.push_back(std::move(more));
  if (open.size() > kMostOpenRows) merge_oldest_hours();
}

// The sums stay exact. Only the hour of the oldest usage is given up.
void UsageMeter::merge_oldest_hours() {
  std::map<decltype(subject_of({})), UsageRow*> first;
  for (auto row = open.begin(); row != open.end(); ++row) {
    const auto [earlier, is_new] = first.try_emplace(subject_of(*row), &*row);
    if (is_new) continue;
    earlier->second->usage += row->usage;
    open.erase(row);
    return;
  }
}

}  // namespace davit::agent
