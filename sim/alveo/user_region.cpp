#include "sim/alveo/user_region.h"

#include "sim/fpga/fabric_link.h"

namespace davit::sim::alveo {

bool UserRegion::configure(std::string_view bitstream) {
  clear();
  std::string_view design = labelled(bitstream, kDesignLabel);
  std::string_view banks = labelled(bitstream, kBanksLabel);
  if (design.empty()) {
    const std::scoped_lock lock(fabric_.mutex);
    if (!fabric_.load(bitstream)) return false;
    design = kFabricDesign;
    banks = "1";
  } else if (find_design(design) == nullptr) {
    return false;
  }
  design_ = design;
  // The sandbox's images know the whole memory as one bank.
  used_banks_ = banks == "1" ? std::string(board_.bank_count, '1') : std::string(banks);
  log_.add("load {} {}", design_, used_banks_);
  return true;
}

void UserRegion::clear() {
  design_.clear();
  used_banks_.clear();
  const std::scoped_lock lock(fabric_.mutex);
  fabric_.erase();
}

std::span<char> UserRegion::memory(std::uint64_t address, std::uint64_t size) const {
  const std::uint64_t offset = address - board_.memory_address;
  if (size == 0 || offset > memory_.size() || size > memory_.size() - offset) return {};
  for (auto bank = offset / board_.bank_size; bank * board_.bank_size < offset + size; ++bank) {
    if (bank >= used_banks_.size() || used_banks_[bank] != '1') return {};
  }
  return memory_.subspan(offset, size);
}

UserRegion::Run UserRegion::run(KernelCall call) {
  if (design_.empty() || call.n == kNeverEnds) return Run::hangs;
  for (std::uint64_t* address : {&call.a, &call.b, &call.out}) {
    if (memory(*address, 1).empty()) return Run::strays;
    *address -= board_.memory_address;
  }
  if (const Design design = find_design(design_)) {
    return design(memory_, call) ? Run::done : Run::strays;
  }
  const std::scoped_lock lock(fabric_.mutex);
  if (fabric_.clock_stopped()) return Run::waits;
  return fabric_.run_kernel(memory_, call) ? Run::done : Run::strays;
}

}  // namespace davit::sim::alveo
