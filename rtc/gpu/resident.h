// The kernel that stays on the GPU. Each group keeps one role, and work flows along flags that only
// ever grow. Only with compressed matrices do the matrix groups wait for each other.
//
//   host ─posted─► conductor ─arrived─► pixel groups ─tiles_done─► scribe ─measured─┐
//     ▲                                                                             ▼
//     └─ finished, from the group that completes groups_done ◄─ matrix groups and reporter
//
// So later blocks cross the bus while earlier ones are multiplied. The host starts no frame before
// the last one is finished, so no group is ever a frame behind. To give a frame up, it marks it
// as cut: the groups then only count, and skip the work.
#pragma once

#include "rtc/gpu/products.h"

namespace davit::rtc::gpu {

// The value of `posted`, `arrived` and `measured`. Frames count from 1.
struct Ticket {
  static constexpr int kMostBlocks = 0xffff;
  // Greater than any ticket, so that it ends every wait.
  static constexpr Flag kStop = ~Flag{0};

  DAVIT_ANYWHERE static Ticket from(Flag flag) {
    return {flag >> 23,
            int(flag >> 7 & 0xffff),
            {int(flag >> 4 & 7), int(flag >> 3 & 1), (flag & 4) != 0, (flag & 2) != 0},
            (flag & 1) != 0};
  }
  DAVIT_ANYWHERE Flag flag() const {
    return frame << 23 |
           Flag(blocks << 7 | order.slot << 4 | order.bank << 3 | (order.feeds_back ? 4 : 0) |
                (order.compressed ? 2 : 0) | (cut ? 1 : 0));
  }

  Flag frame = 0;
  int blocks = 0;
  FrameOrder order = {};
  bool cut = false;
};

inline constexpr int kFewestGroups = 5;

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
    if (starts && posted != Ticket::kStop && Ticket::from(posted).order.feeds_back)
      fetch_shape(group, work);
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
    Ticket measured{frame, 0, Ticket::from(arrived).order, Ticket::from(arrived).cut};
    Group::write(&work.flags->measured, measured.flag());
    while (measured.blocks < work.block_count) {
      const Range tiles = work.blocks[measured.blocks].tiles;
      if (Group::read(work.tiles_done + measured.blocks) >= frame * (tiles.end - tiles.first)) {
        ++measured.blocks;
        measured.cut = Ticket::from(Group::read(&work.flags->arrived)).cut;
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
      const Ticket ticket = Ticket::from(arrived);
      if (!ticket.cut)
        measure(group, work, bank_of(work, ticket.order.bank), tile, ticket.order.slot);
      group.one([&] { return Group::count_up(work.tiles_done + tile.block); });
    }
  }
}

// Calls `step(ticket, blocks)` with no blocks as each frame starts, and then as its blocks are
// measured. The last of `groups` to be through tells the host.
template <class Group, class Step>
DAVIT_ANYWHERE void follow_frames(Group& group, const Work& work, int groups, const Step& step) {
  for (Flag frame = 1;; ++frame) {
    for (int done = -1; done < work.block_count;) {
      const Flag measured = await(group, &work.flags->measured, {frame, done + 1});
      if (measured == Ticket::kStop) return;
      const Ticket ticket = Ticket::from(measured);
      const Range blocks = done < 0 ? Range{} : Range{done, ticket.blocks};
      step(ticket, blocks);
      done = blocks.end;
    }
    group.one([&] {
      const bool last = Group::count_up_host(&work.flags->groups_done) == frame * groups;
      if (last) Group::write_host(&work.mailbox->finished, frame);
      return frame;
    });
  }
}

template <class Group>
DAVIT_ANYWHERE void say_projected(Group& group, const Work& work, Shard part, Flag how_far) {
  group.one([&] {
    Group::write(work.projected + part.index, how_far);
    return how_far;
  });
}

// Makes this group's coefficients, and waits for those of the others. Groups see the blocks in
// different batches, but each gets as far as any has seen, even in a frame that is cut.
template <class Group>
DAVIT_ANYWHERE void project_together(Group& group, const Work& work, Shard part, Ticket ticket,
                                     Range blocks) {
  const Flag reached = Ticket{ticket.frame, blocks.end}.flag();
  if (!ticket.cut) project(group, work, ticket.order, blocks, part);
  say_projected(group, work, part, reached);
  if (ticket.cut) return;
  group.each([&](int thread) {
    for (int other = thread; other < part.count; other += kThreads) {
      while (Group::read(work.projected + other) < reached) group.pause();
    }
  });
}

template <class Group>
DAVIT_ANYWHERE void multiply_frames(Group& group, const Work& work, Shard part) {
  follow_frames(group, work, part.count + 1, [&](Ticket ticket, Range blocks) {
    const bool starts = blocks.end == 0;
    if (starts && !ticket.order.feeds_back) return;
    if (ticket.order.compressed) project_together(group, work, part, ticket, blocks);
    for (int unit = part.index; unit < units_of(work) && !ticket.cut; unit += part.count) {
      if (starts) {
        feed_back(group, work, ticket.order, unit);
      } else {
        reconstruct(group, work, ticket.order, unit, blocks);
      }
    }
  });
  say_projected(group, work, part, Ticket::kStop);
}

// All groups must be running at once, and there must be at least kFewestGroups.
template <class Group>
DAVIT_ANYWHERE void run_resident(Group& group, const Work& work) {
  // A group for each unit, if that leaves an eighth of them for the pixels.
  const int workers = group.count - 3;
  const int most = workers - (workers + 7) / 8;
  const int turns = (units_of(work) + most - 1) / most;
  const int multipliers = (units_of(work) + turns - 1) / turns;
  const int worker = group.index - 3;
  if (group.index == 0) {
    conduct(group, work);
  } else if (group.index == 1) {
    group.one([&] {
      Group::write(&work.flags->measured, scribe(group, work));
      return Flag{};
    });
  } else if (group.index == 2) {
    follow_frames(group, work, multipliers + 1, [&](Ticket ticket, Range blocks) {
      if (!ticket.cut && blocks.end > 0) report(group, work, blocks);
    });
  } else if (worker < multipliers) {
    multiply_frames(group, work, {worker, multipliers});
  } else {
    measure_frames(group, work, {worker - multipliers, workers - multipliers});
  }
}

}  // namespace davit::rtc::gpu
