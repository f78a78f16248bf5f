#pragma once

#include <thread>

#include "ckpt/store/block_stream.h"

namespace davit::ckpt {

// Freeing a file's pages takes a quarter as long as writing them, and happens when its last
// descriptor is closed. So this holds files open while they are removed, and closes them on a
// thread. Their names go at once, and a kill leaves nothing behind.
class DeferredClose {
 public:
  // Takes only what is worth it, and only a few.
  void hold(const std::vector<Extent>& files);
  void start();
  // After this, the room is free.
  void finish();

 private:
  std::vector<Fd> held_;
  std::jthread closer_;
};

}  // namespace davit::ckpt
