// What a process has made in the driver, which has no call to list that or to save it.
#pragma once

#include <poll.h>

#include <functional>
#include <map>
#include <vector>

#include "ckpt/program/tracker/protocol.h"
#include "common/mutex.h"

namespace davit::ckpt::tracker {

// The functions that the tracker stands in front of.
int next_close(int fd);
int next_ioctl(int fd, unsigned long request, void* argument);
void* next_mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset);
int next_poll(pollfd* watched, nfds_t count, int timeout_ms);

class OpenCards {
 public:
  OpenCards();

  // For the program's threads. During a hold, these wait for its end.
  void add(int fd);
  int close(int fd);
  int ioctl(int fd, unsigned long request, void* argument);
  void* mmap(void* address, size_t size, int protection, int flags, int fd, off_t offset);
  // A hold does not keep this from timing out, or from reporting a kernel's end.
  int poll(pollfd& watched, int timeout_ms);

  // For the tracker's thread. `report` gets the records, and then the end of the answer.
  void hold(std::chrono::milliseconds patience, const std::function<void(Message)>& report);
  void release();
  std::uint64_t buffer_bytes();
  // Only during a hold, when nobody else touches the contexts. It takes no lock.
  void renumber(int fd, std::uint32_t context, std::uint32_t in_driver);
  // Any open file that CRIU can save.
  int placeholder() const { return placeholder_; }

 private:
  struct Buffer {
    Message record;
    void* mapped_at = nullptr;
  };
  struct File {
    // The program keeps its numbers for them when the driver's change.
    std::map<std::uint32_t, std::uint32_t> contexts;
    std::uint32_t next_context = 0;
    std::vector<Message> units;
    std::map<std::uint32_t, Buffer> buffers;
    // The driver makes the file readable once for each command that has ended.
    std::int64_t in_flight = 0;
    std::int64_t unreported = 0;  // Ends that a hold has taken, and the program has yet to hear of.
    const char* obstacle = nullptr;
  };

  void await_release(MutexLock& lock) DAVIT_REQUIRES(mutex_);
  void enter(MutexLock& lock) DAVIT_REQUIRES(mutex_);
  int run(int fd, unsigned long request, void* argument);
  void forget_before(File& file, unsigned long request, void* argument) DAVIT_REQUIRES(mutex_);
  static void note_after(File& file, unsigned long request, void* argument, const Message& asked);
  bool is_settled() DAVIT_REQUIRES(mutex_);
  std::vector<Message> records() const DAVIT_REQUIRES(mutex_);

  const int placeholder_;
  Mutex mutex_;
  Condition changed_;
  bool held_ DAVIT_GUARDED_BY(mutex_) = false;
  bool keeps_waiting_ DAVIT_GUARDED_BY(mutex_) = false;
  int calls_ DAVIT_GUARDED_BY(mutex_) = 0;
  std::map<int, File> files_;  // Guarded too, but for `renumber`.
  std::map<void*, Message> mappings_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace davit::ckpt::tracker
