// What is recorded of a program besides CRIU's images. These structs are the stored format: see
// docs/checkpoint-format.md before changing one.
#pragma once

#include "ckpt/program/tracker/protocol.h"
#include "ckpt/store/archive.h"
#include "common/text.h"

namespace davit::ckpt::program {

// The end of a file at some moment, by which to tell whether it still has what it had then.
struct Tail {
  std::uint64_t size = 0;
  std::uint64_t sum = 0;

  bool operator==(const Tail&) const = default;
  static auto fields(auto& self) { return std::tie(self.size, self.sum); }
};

// How far the program had got with its standard output or error.
struct OutputMark {
  std::uint64_t length = 0;
  std::uint64_t sum = 0;
  bool in_file = false;  // It had reached a file, which then ended with `tail`.
  Tail tail;
  std::uint64_t pipe = 0;  // The inode of the pipe that the program wrote to.

  static auto fields(auto& self) {
    return std::tie(self.length, self.sum, self.in_file, self.tail, self.pipe);
  }
};

struct WrittenFile {
  std::string path;
  std::uint32_t mode = 0;
  Tail tail;
  bool only_grows = false;
  std::string copy;  // Its name in the checkpoint, if it is there.

  static auto fields(auto& self) {
    return std::tie(self.path, self.mode, self.tail, self.only_grows, self.copy);
  }
};

// A card as the program knows it, which is as it was when the program started.
struct Card {
  std::string address;
  std::string device;  // Its name in /dev/dri.
  std::string firmware;
  std::string uuid;
  std::string snapshot;  // The name in the checkpoint of its state on the chip, if it has any.

  static auto fields(auto& self) {
    return std::tie(self.address, self.device, self.firmware, self.uuid, self.snapshot);
  }
};

struct Buffer {
  std::uint32_t handle = 0;
  std::uint32_t flags = 0;
  std::uint64_t size = 0;
  std::uint64_t user_address = 0;  // Zero unless its host side is the program's own memory.
  std::uint64_t card_address = 0;

  static auto fields(auto& self) {
    return std::tie(self.handle, self.flags, self.size, self.user_address, self.card_address);
  }
};

struct Mapping {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::uint32_t protection = 0;
  std::uint32_t handle = 0;

  static auto fields(auto& self) {
    return std::tie(self.address, self.size, self.protection, self.handle);
  }
};

struct Context {
  tracker::Kind kind{};
  std::uint32_t id = 0;  // Of its hardware context.
  std::uint32_t unit = 0;
  std::uint32_t flags = 0;
  std::string name;

  static auto fields(auto& self) {
    return std::tie(self.kind, self.id, self.unit, self.flags, self.name);
  }
};

// All that the driver knows of one open file of a card.
struct CardFile {
  int fd = -1;
  std::size_t card = 0;
  std::vector<Context> contexts;
  std::vector<Buffer> buffers;
  std::vector<Mapping> mappings;

  static auto fields(auto& self) {
    return std::tie(self.fd, self.card, self.contexts, self.buffers, self.mappings);
  }
};

// A process that has a tracker's thread.
struct Holder {
  pid_t pid = 0;
  pid_t thread = 0;
  std::vector<CardFile> files;

  static auto fields(auto& self) { return std::tie(self.pid, self.thread, self.files); }
};

struct ProgramState {
  static constexpr std::string_view kTag = "DVTCKPRG";
  std::string tools;  // The folder from which it has Davit's own files mapped.
  pid_t root = 0;
  pid_t last_pid = 0;
  std::vector<pid_t> stopped;  // By a signal of the program's own.
  std::vector<OutputMark> outputs;
  std::vector<WrittenFile> files;
  std::vector<Card> cards;
  std::vector<Holder> holders;

  static auto fields(auto& self) {
    return std::tie(self.tools, self.root, self.last_pid, self.stopped, self.outputs, self.files,
                    self.cards, self.holders);
  }
};

// Those that count from a boot, in nanoseconds.
struct Clocks {
  static constexpr std::string_view kTag = "DVTCKCLK";
  std::int64_t monotonic = 0;
  std::int64_t boot = 0;

  static auto fields(auto& self) { return std::tie(self.monotonic, self.boot); }
};

// One `davit ckpt run` of a job's script.
struct Invocation {
  Strings command;
  std::string folder;
  std::string run;    // The last run of the job that came to it.
  int status = -1;    // Until it has ended.
  bool done = false;  // It will not run again.
  std::vector<OutputMark> at_start;
  std::vector<OutputMark> at_end;

  static auto fields(auto& self) {
    return std::tie(self.command, self.folder, self.run, self.status, self.done, self.at_start,
                    self.at_end);
  }
};

struct Journal {
  static constexpr std::string_view kTag = "DVTCKJOB";
  std::uint32_t restarts = 0;  // These two tell the job from an earlier one with its id.
  std::int64_t started_at_ms = 0;
  std::vector<Invocation> invocations;  // All but the last are done.

  static auto fields(auto& self) {
    return std::tie(self.restarts, self.started_at_ms, self.invocations);
  }
};

}  // namespace davit::ckpt::program
