#include "ckpt/scr/halt_monitor.h"

#include <thread>

namespace davit::ckpt {

Stop HaltMonitor::look() {
  // Applications ask in every step, however short.
  constexpr Duration kNewsInterval = 500ms;
  if (agent_ != nullptr && now() >= next_news_) {
    const auto news = agent_->news();
    news_ = news.value_or(JobNews{news_.ends_at});
    next_news_ = now() + (news ? kNewsInterval : 20 * kNewsInterval);
  }
  if (news_.moving) return Stop::move;

  const std::int64_t end_time = settings_.pace.end_time;
  const double end = end_time > 0    ? static_cast<double>(end_time)
                     : news_.ends_at ? Seconds(news_.ends_at->time_since_epoch()).count()
                                     : std::numeric_limits<double>::infinity();
  if (pace_.is_out_of_time(now(), Seconds(end) - wall_now().time_since_epoch())) return Stop::halt;
  const auto halt = prefix_.halt();
  const bool halted = halt && halt->checkpoints == 0 && halt->after_ms <= unix_ms(wall_now());
  return halted ? Stop::halt : Stop::none;
}

void HaltMonitor::note_checkpoint() {
  auto halt = prefix_.halt();
  if (!halt || halt->checkpoints == 0) return;
  --halt->checkpoints;
  std::ignore = prefix_.set_halt(*halt);
}

Result<> HaltMonitor::move() {
  news_.moving = false;
  TRY(agent_->ready_to_move());
  // Returning would let the application end, and its script go on as if the work were done.
  constexpr Duration kLongestSilence = 1min;
  for (Instant heard = now(); now() - heard < kLongestSilence;) {
    std::this_thread::sleep_for(200ms);
    const auto news = agent_->news();
    if (news && !news->moving) break;
    if (news) heard = now();
  }
  return fail("the migration was called off");
}

}  // namespace davit::ckpt
