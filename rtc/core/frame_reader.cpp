#include "rtc/core/frame_reader.h"

#include <algorithm>

namespace davit::rtc {

FrameReader::FrameReader(const Plan& plan, std::vector<Ring> rings, Engine& engine, Shape shape)
    : plan_(plan),
      rings_(std::move(rings)),
      engine_(engine),
      shape_(std::move(shape)),
      rows_(rings_.size()) {
  for (int slot = 0; slot < Ring::kSlots; ++slot) {
    const Ring::Progress found = rings_[0].progress(slot);
    if (found.rows > 0) spent_[slot] = found.frame;
  }
}

void FrameReader::expect(std::optional<FrameNumber> last, int bank) {
  last_ = last;
  bank_ = bank;
  frame_.reset();
  begin(false);
  for (int slot = 0; slot < Ring::kSlots; ++slot) look(slot);
}

void FrameReader::begin(bool held) {
  held_ = held;
  blocks_ = 0;
  engine_.begin(bank_, shape_(held));
}

FrameReader::Candidate FrameReader::look(int slot) {
  const auto [frame, rows] = rings_[0].progress(slot);
  if (rows == 0 || spent_[slot] == frame || Ring::slot_of(frame) != slot) return {};
  // Frames that were overtaken stay spent even if the numbering is forgotten later.
  spent_[slot] = last_ && frame <= *last_ ? std::optional(frame) : std::nullopt;
  if (spent_[slot]) return {};
  rows_[0] = rows;
  for (std::size_t sensor = 1; sensor < rings_.size(); ++sensor) {
    const Ring::Progress found = rings_[sensor].progress(slot);
    rows_[sensor] = found.frame == frame ? found.rows : 0;
  }
  int blocks = frame == frame_ ? blocks_ : 0;
  while (blocks < plan_.block_count() &&
         rows_[plan_.blocks[blocks].sensor] >= plan_.blocks[blocks].rows) {
    ++blocks;
  }
  return {frame, blocks};
}

FrameReader::Candidate FrameReader::choose() {
  const auto merit = [&](Candidate candidate) {
    return std::pair(candidate.blocks == plan_.block_count(), candidate.frame);
  };
  Candidate best;
  for (int slot = 0; slot < Ring::kSlots; ++slot) {
    const Candidate found = look(slot);
    if (found.blocks > 0 && (best.blocks == 0 || merit(found) > merit(best))) best = found;
  }
  return best;
}

FrameReader::Step FrameReader::poll() {
  const auto [frame, blocks] = choose();
  if (blocks == 0 || (frame == frame_ && blocks == blocks_)) return Step::idle;
  if (frame != frame_) {
    const bool held = last_ && frame != *last_ + 1;
    if (blocks_ > 0 || held != held_) begin(held);
    frame_ = frame;
  }
  const int slot = Ring::slot_of(frame);
  blocks_ = blocks;
  if (blocks < plan_.block_count()) {
    engine_.advance(slot, blocks);
    return Step::worked;
  }
  arrival_ = {};
  for (const Ring& ring : rings_) arrival_ = std::max(arrival_, ring.time(slot));
  // A camera need not give times.
  const Nanoseconds seen = monotonic();
  if (arrival_ == Nanoseconds(0) || arrival_ > seen) arrival_ = seen;
  engine_.advance(slot, blocks);
  if (!engine_.finish()) return Step::failed;
  const auto intact = [&](const Ring& ring) { return ring.still_holds(*frame_); };
  return std::ranges::all_of(rings_, intact) ? Step::whole : Step::worked;
}

}  // namespace davit::rtc
