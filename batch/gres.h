// Slurm's ways of writing down generic resources.
#pragma once

#include "batch/offer.h"
#include "common/os/files.h"

namespace davit::batch {

// The cards in a node's "gpu:2(S:0),fpga:u250:2" or a job's "fpga:u250(CNT:1)".
CardCounts cards_in(std::string_view gres);

// A node's GRES string with its cards replaced. Boards that are `configured` but not in `cards`
// are set to 0. Everything else stays, since Slurm removes what an update leaves out.
std::string merge_gres(std::string_view gres, const CardCounts& cards,
                       const CardCounts& configured);

// The cards that gres.conf gives `node`. Slurm drains a node whose count is raised above this,
// and does not tell the figure once the count has been lowered.
Result<CardCounts> configured_cards(const Path& gres_conf, const std::string& node);

}  // namespace davit::batch
