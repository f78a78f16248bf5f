// All of the loop's MPI. Rank 0 leads: it alone has the law and the mirror.
#pragma once

#include <memory>

#include "common/result.h"
#include "rtc/core/ring.h"

namespace davit::rtc {

// Goes from the leader to a follower with `Law::shapes` and the last command, and comes back with
// the sums.
struct Note {
  std::uint64_t round = 0;  // Sums count only if they were made with the leader's present m.
  std::optional<FrameNumber> frame;  // Outwards the last one finished; back, the one summed.
  std::uint32_t matrices = 0;
  bool closed = false;
  float gain = 0;
  std::optional<int> dark_sensor;  // Only on the way back.
};

// The loop thread's line to one other rank. Nothing waits, and only the newest note matters.
class Channel {
 public:
  virtual ~Channel() = default;

  virtual void post(const Note& note, std::span<const float> first,
                    std::span<const float> second) = 0;
  // Moves messages along. Returns whether another note has come.
  virtual bool poll() = 0;
  // The newest that has come.
  virtual const Note& note() const = 0;
  virtual std::span<const float> values() const = 0;
};

class Ranks {
 public:
  // Starts MPI if srun or mpirun started several tasks. Otherwise this is the one rank.
  static Result<Ranks> join();
  Ranks(Ranks&& other) noexcept;
  ~Ranks();

  Shard all() const { return all_; }
  Shard on_host() const { return on_host_; }
  bool leads() const { return all_.index == 0; }
  // The followers for the leader, and the leader for a follower.
  std::vector<int> peers() const;

  // One for each peer. They live as long as this does.
  std::vector<Channel*> open_channels(int actuators);

  // Text between the ranks' supervisors, for one thread beside the loop's. `tell` drops its text
  // while the last one is still under way.
  void tell(int rank, std::string text);
  std::optional<std::string> hear(int rank);

  // All ranks call these together. `agree` gives each the failure of the first that has one.
  Result<> agree(const Result<>& own) const;
  // The leader gets all ranks' values, one after another.
  std::vector<float> gather(std::span<const float> own) const;
  // Everybody gets the leader's.
  void spread(std::span<float> values) const;
  // Not after a rank was lost, for which it would wait.
  void leave();

 private:
  struct State;
  Ranks();
  Shard all_, on_host_;
  std::unique_ptr<State> state_;
};

}  // namespace davit::rtc
