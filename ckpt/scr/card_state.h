#pragma once

#include <set>

#include "ckpt/engine/transport.h"
#include "ckpt/scr/routing.h"
#include "ckpt/worker/node_agent.h"

namespace davit::ckpt {

// Makes the state of each FPGA card one more file of a checkpoint. It is the file of the first rank
// on the card's node. All functions but `any` are collective.
class CardState {
 public:
  CardState(Transport& transport, const Strings& hosts, NodeAgent* agent);

  Result<> count();
  bool any() const { return any_; }
  // Writes the files under `root`, and adds their names.
  Result<> save(const Path& root, std::set<std::string>& names);
  Result<> restore(const Routes& routes);

 private:
  std::string name_of(int card) const;

  Transport& transport_;
  NodeAgent* agent_;  // Null on all but a node's first rank.
  int cards_ = 0;
  bool any_ = false;
};

}  // namespace davit::ckpt
