#pragma once

#include "ckpt/program/tracker/open_cards.h"

namespace davit::ckpt::tracker {

// Starts the thread that does what davit-ckpt-run asks. It never ends.
void start_server(OpenCards& cards);

}  // namespace davit::ckpt::tracker
