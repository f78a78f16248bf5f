// The cards that this run of the job has, under the names by which the program knows them.
#pragma once

#include "ckpt/program/model.h"
#include "common/model/launch_files.h"

namespace davit::ckpt::program {

class JobCards {
 public:
  // Those of DAVIT_FPGA_BDF.
  JobCards(RunDir run_dir, JobId job);

  bool empty() const { return cards_.empty(); }
  std::size_t size() const { return cards_.size(); }
  Path device(std::size_t card) const { return Path("/dev/dri") / cards_.at(card).known.device; }
  const Path& image(std::size_t card) const { return cards_.at(card).image; }
  Result<std::size_t> card_behind(const Fd& file) const;

  // Fails with `invalid` if a card may have state that a checkpoint would miss.
  Result<> check_movable();
  // Also captures the state on the chips of those that have any.
  Result<std::vector<Card>> save(const Path& checkpoint) const;
  // Gives each card the place, the names and the state of one that had its firmware.
  Result<> take_over(const std::vector<Card>& earlier, const Path& checkpoint);

 private:
  struct Leased {
    Card known;
    std::string real_address;
    Path image;
    bool stateless = false;
    std::optional<std::uint32_t> with_state;  // Its number among the cards with a state map.
  };
  Result<> find_state_maps();
  Result<> show_as(const std::vector<Card>& earlier) const;

  RunDir run_dir_;
  JobId job_;
  std::vector<Leased> cards_;
};

}  // namespace davit::ckpt::program
