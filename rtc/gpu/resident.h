// The kernel that stays on the GPU. Each group keeps one role, and there is no barrier across
// groups: work flows along flags that only ever grow.
//
//   host ─posted─► conductor ─arrived─► pixel groups ─tiles_done─► scribe ─measured─► matrix groups
//     ▲                                                                                  │
//     └────────────── finished, from the group that completes panels_done ◄──────────────┘
//
// So later blocks cross the bus while earlier ones are multiplied. The host starts no frame before
// the last one is finished, so no group is ever a frame behind.
#pragma once

#include "rtc/gpu/work.h"

namespace davit::rtc::gpu {

// The value of `posted`, `arrived` and `measured`. Frames count from 1.
struct Ticket {
  static constexpr int kMostBlocks = 0xffff;
  // Greater than any ticket, so that it ends every wait.
  static constexpr Flag kStop = ~Flag{0};

  DAVIT_ANYWHERE static Ticket from(Flag flag) {
    return {flag >> 20, int(flag >> 4 & 0xffff), int(flag >> 1 & 7), int(flag & 1)};
  }
  DAVIT_ANYWHERE Flag flag() const { return frame << 20 | Flag(blocks << 4 | slot << 1 | bank); }

  Flag frame = 0;
  int blocks = 0;
  int slot = 0;
  int bank = 0;
};

inline constexpr int kFewestGroups = 4;

template <class Group>
DAVIT_ANYWHERE Flag await(Group& group, Flag* flag, Ticket least) {
  return group.one([&] {
    Flag found = 0;
    while ((found = Group::read(flag)) < least.flag()) group.pause();
    return found;
  });
}

// The only one that polls across the bus.
template <class Group>
DAVIT_ANYWHERE void conduct(Group& group, const Work& work) {
  for (Flag last = 0; last != Ticket::kStop;) {
    const Flag posted = group.one([&] {
      Flag found = 0;
      while ((found = Group::read_host(&work.mailbox->posted)) == last) group.pause();
      return found;
    });
    const bool starts = Ticket::from(posted).frame != Ticket::from(last).frame;
    if (starts && posted != Ticket::kStop) fetch_shape(group, work);
    last = group.one([&] {
      Group::write(&work.flags->arrived, posted);
      return posted;
    });
  }
}

// Turns the counts of finished tiles into one flag, so that each matrix group polls one word.
template <class Group>
DAVIT_ANYWHERE Flag scribe(Group& group, const Work& work) {
  for (Flag frame = 1;; ++frame) {
    Flag arrived = 0;
    while ((arrived = Group::read(&work.flags->arrived)) < Ticket{frame}.flag()) group.pause();
    if (arrived == Ticket::kStop) return arrived;
    Ticket measured{frame, 0, 0, Ticket::from(arrived).bank};
    Group::write(&work.flags->measured, measured.flag());
    while (measured.blocks < work.block_count) {
      const Range tiles = work.blocks[measured.blocks].tiles;
      if (Group::read(work.tiles_done + measured.blocks) >= frame * (tiles.end - tiles.first)) {
        ++measured.blocks;
        Group::write(&work.flags->measured, measured.flag());
      } else if (Group::read(&work.flags->arrived) == Ticket::kStop) {
        return Ticket::kStop;
      } else {
        group.pause();
      }
    }
  }
}

template <class Group>
DAVIT_ANYWHERE void measure_frames(Group& group, const Work& work, Shard part) {
  if (part.index >= work.tile_count) return;
  for (Flag frame = 1;; ++frame) {
    for (int index = part.index; index < work.tile_count; index += part.count) {
      const Tile tile = work.tiles[index];
      const Flag arrived = await(group, &work.flags->arrived, {frame, tile.block + 1});
      if (arrived == Ticket::kStop) return;
      measure(group, work, tile, Ticket::from(arrived).slot);
      group.one([&] { return Group::count_up(work.tiles_done + tile.block); });
    }
  }
}

template <class Group>
DAVIT_ANYWHERE void multiply_frames(Group& group, const Work& work, Shard part) {
  for (Flag frame = 1;; ++frame) {
    const Flag started = await(group, &work.flags->measured, {frame});
    if (started == Ticket::kStop) return;
    const int bank = Ticket::from(started).bank;
    for (int panel = part.index; panel < work.panels; panel += part.count) {
      feed_back(group, work, bank, panel);
    }
    for (int done = 0; done < work.block_count;) {
      const Flag measured = await(group, &work.flags->measured, {frame, done + 1});
      if (measured == Ticket::kStop) return;
      const Range blocks{done, Ticket::from(measured).blocks};
      for (int panel = part.index; panel < work.panels; panel += part.count) {
        reconstruct(group, work, bank, panel, blocks);
      }
      done = blocks.end;
    }
    group.one([&] {
      const bool last = Group::count_up(&work.flags->panels_done) == frame * part.count;
      if (last) Group::write_host(&work.mailbox->finished, frame);
      return frame;
    });
  }
}

// All groups must be running at once, and there must be at least kFewestGroups.
template <class Group>
DAVIT_ANYWHERE void run_resident(Group& group, const Work& work) {
  // A group for each panel, if that leaves an eighth of them for the pixels.
  const int workers = group.count - 2;
  const int most = workers - (workers + 7) / 8;
  const int turns = (work.panels + most - 1) / most;
  const int multipliers = (work.panels + turns - 1) / turns;
  const int worker = group.index - 2;
  if (group.index == 0) {
    conduct(group, work);
  } else if (group.index == 1) {
    group.one([&] {
      Group::write(&work.flags->measured, scribe(group, work));
      return Flag{};
    });
  } else if (worker < multipliers) {
    multiply_frames(group, work, {worker, multipliers});
  } else {
    measure_frames(group, work, {worker - multipliers, workers - multipliers});
  }
}

}  // namespace davit::rtc::gpu
