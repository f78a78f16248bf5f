#pragma once

#include "common/os/files.h"

namespace davit::sim::alveo {

// What has happened to the card, a line each. It is the tests' witness, which Davit cannot reach.
class CardLog {
 public:
  explicit CardLog(Fd file) : file_(std::move(file)) {}

  template <class... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) const {
    std::ignore = write_all(file_, fmt::format(format, std::forward<Args>(args)...) + "\n");
  }

 private:
  Fd file_;
};

}  // namespace davit::sim::alveo
