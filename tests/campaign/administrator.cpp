#include "tests/campaign/administrator.h"

namespace davit::test::campaign {

Administrator::Administrator(const Stage& stage, std::uint64_t seed)
    : stage_(stage), dice_(seed), thread_([this](const std::stop_token& stop) {
        try {
          while (!stop.stop_requested()) {
            add_firmware();
            drain_a_card();
            start_an_operation();
          }
        } catch (const std::exception& error) {
          failure_ = error.what();
        }
      }) {}

void Administrator::add_firmware() {
  const std::string name = fmt::format("extra{}", dice_.between(1, 1000000000));
  const auto held = stage_.hold_catalog();
  const Finished added =
      stage_.sh(fmt::format("davit sandbox image fft extra.xclbin --kernel {0} && "
                            "davit fw add {0} extra.xclbin && sha256sum extra.xclbin >{0}.sum",
                            name));
  if (added.status == 0) firmware_.push_back(name);
}

void Administrator::drain_a_card() {
  const std::string node = dice_.one_of(kBusyNodes);
  const std::string card = fmt::format("{}:{}", node, kCards - 1);
  const std::string reason = fmt::format("check-{}", dice_.between(1, 1000000000));
  const bool drained = stage_.sh("davit card drain " + card + " --reason " + reason).status == 0;
  std::this_thread::sleep_for(3s);
  if (drained) {
    ++account_.acknowledged;
    stage_.note(fmt::format("{} was drained for {}", card, reason));
    if (stage_.insist("davit card list --json " + node).find(reason) == std::string::npos) {
      account_.lost.push_back(fmt::format("the drain of {} for {}", card, reason));
    }
  }
  const auto held = stage_.hold_catalog();
  stage_.insist("davit card resume " + card);
}

// These compete with the jobs for cards, and go on after the command has gone.
void Administrator::start_an_operation() {
  const std::string node = dice_.one_of(kBusyNodes);
  const std::string command = dice_.between(0, 1) == 0
                                  ? fmt::format("davit node reprogram {} --fw {}", node,
                                                dice_.one_of(Strings{"vadd", "matmul"}))
                                  : fmt::format("davit card reset {}:{}", node, kFragileCard);
  stage_.note(command);
  stage_.sh("timeout 3 " + command + "; sleep 5");
}

Administrator::Account Administrator::audit() {
  thread_.request_stop();
  thread_.join();
  if (!failure_.empty()) throw std::runtime_error(failure_);
  for (const std::string& name : firmware_) {
    ++account_.acknowledged;
    const std::string digest = split(must(read_file(stage_.work() / (name + ".sum"))), " ").at(0);
    if (stage_.sh("davit fw show --json " + name).out.find(digest) == std::string::npos) {
      account_.lost.push_back("the firmware " + name);
    }
  }
  return account_;
}

}  // namespace davit::test::campaign
