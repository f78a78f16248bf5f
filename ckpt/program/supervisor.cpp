#include "ckpt/program/supervisor.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "ckpt/program/namespaces.h"

namespace davit::ckpt::program {
namespace {

constexpr Duration kNewsInterval = 2s;
constexpr Duration kSizingInterval = 10s;
// Much of what is in the way is there only for a moment, such as a card that is just being opened.
constexpr int kTries = 5;
constexpr Duration kPauseBetweenTries = 200ms;
constexpr Duration kRequeuePatience = 5min;

Fd watch_signals() {
  const sigset_t signals = watched_signals();
  return Fd(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

}  // namespace

Supervisor::Supervisor(Program& program, JobLink& job, Fd script_end, Settings settings)
    : program_(program),
      job_(job),
      settings_(std::move(settings)),
      schedule_(wall_now(), settings_.interval),
      signals_(watch_signals()),
      script_end_(std::move(script_end)) {}

void Supervisor::complain(const std::string& message) {
  if (std::exchange(last_complaint_, message) == message) return;
  // It must not throw, as fmt::print does on a full disk.
  std::ignore = std::fputs(fmt::format("davit: {}\n", message).c_str(), stderr);
}

void Supervisor::take_signals() {
  for (signalfd_siginfo info{}; ::read(signals_.get(), &info, sizeof info) > 0;) {
    const auto signal = static_cast<int>(info.ssi_signo);
    if (signal == SIGTERM) {
      terminating_ = true;
    } else if (signal != SIGCHLD) {
      program_.signal(signal);
    }
  }
  if (!status_) status_ = program_.poll();
}

void Supervisor::hear_script_end() {
  Fd connection(::accept4(script_end_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection) return;
  if (!requeued_) std::ignore = job_.refresh(true);
  if (!requeued_ && !job_.news().ending) return;
  if (!was_terminated_) waiting_plugin_ = std::move(connection);
  terminating_ = true;
}

void Supervisor::wait(Duration longest) {
  std::array<pollfd, 2> watched{{{signals_.get(), POLLIN, 0}, {script_end_.get(), POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), static_cast<int>(std::max(longest, 0ms).count()));
  take_signals();
  hear_script_end();
  if (now() < next_news_ || requeued_) return;
  std::ignore = job_.refresh(false);
  next_news_ = now() + kNewsInterval;
}

Result<> Supervisor::await_idle_kernels(Occasion occasion) {
  const Instant began = now();
  Instant last_free = began;
  for (Kernels kernels{}; (kernels = TRY(program_.settle())) != Kernels::idle;) {
    if (kernels == Kernels::running) last_free = now();
    wait(0ms);
    const auto since = [](Instant time) { return std::chrono::floor<Duration>(now() - time); };
    const bool is_overtaken = occasion == Occasion::interval &&
                              schedule_.due(wall_now(), job_.news(), 0) != Occasion::interval;
    if (status_ || is_overtaken || (terminating_ && occasion != Occasion::termination) ||
        !schedule_.may_wait(occasion, wall_now(), job_.news(), since(began), since(last_free))) {
      return fail(ErrorKind::timeout, "a kernel on its card does not end");
    }
  }
  return {};
}

// The program stands still at a durable checkpoint.
bool Supervisor::ends_after(Occasion occasion) {
  using enum local::RequeueCause;
  if (occasion == Occasion::termination) {
    // Slurm's grace time for a preemption begins with a SIGTERM to the job's steps.
    if (!job_.news().ending) std::ignore = job_.refresh(true);
    requeued_ = job_.news().preempted && !job_.news().ending && job_.requeue(preemption);
    return true;
  }
  const Result<> requeued = job_.requeue(occasion == Occasion::drain        ? drain
                                         : occasion == Occasion::preemption ? preemption
                                                                            : time_limit);
  requeued_ = requeued.has_value();
  if (!requeued && occasion == Occasion::drain) job_.refuse_move(requeued.error().message);
  if (!requeued && occasion != Occasion::drain) {
    complain(fmt::format("a checkpoint is taken, but {}; {}", requeued.error().message,
                         settings_.how_to_resume));
  }
  return requeued_;
}

Result<bool> Supervisor::try_once(Occasion occasion) {
  if (occasion == Occasion::interval) program_.reserve_memory();
  if (const Result<> idle = await_idle_kernels(occasion); !idle) {
    program_.give_up();
    return fail(idle.error());
  }
  const Instant began = now();
  const bool ended = TRY(program_.checkpoint(
      settings_.name, occasion == Occasion::interval ? std::function<bool()>()
                                                     : [&] { return ends_after(occasion); }));
  schedule_.taken(occasion, wall_now(), job_.news(), std::chrono::ceil<Duration>(now() - began));
  return ended;
}

// Returns whether the program has been ended.
bool Supervisor::take(Occasion occasion) {
  Result<bool> ended = try_once(occasion);
  for (int tries = 1; !ended && ended.error().kind == ErrorKind::failed && tries < kTries;
       ++tries) {
    wait(kPauseBetweenTries);
    if (!status_) ended = try_once(occasion);
  }
  if (ended) return *ended;
  wait(0ms);
  if (status_) return false;
  schedule_.failed(wall_now());
  complain("no checkpoint, and the program runs on: " + ended.error().message);
  if (occasion == Occasion::drain) job_.refuse_move(ended.error().message);
  return false;
}

Ending Supervisor::run() {
  while (!status_) {
    if (now() >= next_sizing_) {
      memory_bytes_ = program_.memory_bytes();
      next_sizing_ = now() + kSizingInterval;
    }
    std::optional<Occasion> occasion = terminating_
                                           ? Occasion::termination
                                           : schedule_.due(wall_now(), job_.news(), memory_bytes_);
    if (occasion == Occasion::termination && std::exchange(was_terminated_, true)) {
      if (std::exchange(terminating_, false)) program_.signal(SIGTERM);
      occasion.reset();
    }
    if (occasion && take(*occasion)) {
      // Until Slurm ends the job, so that the rest of its script does not run.
      const Instant deadline = now() + kRequeuePatience;
      for (terminating_ = false; requeued_ && !terminating_ && now() < deadline;) wait(1s);
      return {128 + SIGTERM, true};
    }
    if (occasion == Occasion::termination) {
      terminating_ = false;
      waiting_plugin_ = Fd();
      program_.signal(SIGTERM);
    }
    const Duration to_interval =
        was_terminated_ ? kNewsInterval : schedule_.next_interval() - wall_now();
    if (!terminating_) wait(std::min(kNewsInterval, to_interval));
  }
  return {*status_, was_terminated_ || terminating_};
}

}  // namespace davit::ckpt::program
