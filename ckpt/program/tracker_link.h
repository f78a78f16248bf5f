// davit-ckpt-run's end of the connections to the trackers.
#pragma once

#include <list>

#include "ckpt/program/model.h"
#include "common/clock.h"

namespace davit::ckpt::program {

class TrackerLink {
 public:
  TrackerLink(Fd socket, pid_t pid, pid_t thread)
      : socket_(std::move(socket)), pid_(pid), thread_(thread) {}
  pid_t pid() const { return pid_; }
  pid_t thread() const { return thread_; }
  bool has_hung_up() const;

  struct Answer {
    tracker::Message message;
    Fd attachment;
  };
  Result<> send(tracker::Message request, const Fd& attachment = {});
  // The next part of the answer to the last request. What the tracker has refused is a failure.
  Result<Answer> receive(Instant deadline) const;
  Result<Answer> ask(const tracker::Message& request, const Fd& attachment = {});

 private:
  Fd socket_;
  pid_t pid_;
  pid_t thread_;
  std::uint32_t serial_ = 0;
};

class TrackerLinks {
 public:
  static Result<TrackerLinks> listen(const Path& folder);

  // Those of the trackers that live and have connected by now.
  std::list<TrackerLink>& all();
  // Waits for it to connect, if it has hung up to stop.
  Result<TrackerLink*> to(pid_t pid);

 private:
  explicit TrackerLinks(Fd listener) : listener_(std::move(listener)) {}
  Fd listener_;
  std::list<Fd> silent_;  // They have yet to say hello.
  std::list<TrackerLink> links_;
};

}  // namespace davit::ckpt::program
