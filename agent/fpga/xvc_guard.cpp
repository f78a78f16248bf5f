#include "agent/fpga/xvc_guard.h"

#include "fpga/jtag/xvc_firewall.h"

namespace davit::agent {

XvcGuard::XvcGuard(const Shared<Settings>& settings, NodeStore& store)
    : settings_(settings), store_(store) {
  step();
  thread_.start([this] { return step(); });
}

Duration XvcGuard::step() {
  const Settings settings = settings_.get();
  const std::vector<fpga::XvcAddress>& servers = settings.xvc_servers;
  if (settings.fixed.observe || servers.empty()) return 1h;
  if (servers == closed_ && std::ranges::none_of(servers, fpga::is_open_to_users))
    return settings.heartbeat;

  const Result<> done = fpga::close_to_users(servers);
  closed_ = done ? servers : std::vector<fpga::XvcAddress>();
  const std::string failure = done ? "" : done.error().message;
  if (std::exchange(failure_, failure) != failure && !done) {
    std::ignore = store_.update([&](NodeState& state) {
      state.note(
          {.level = log::Level::error,
           .kind = "xvc_open",
           .message = "cannot keep users off the XVC servers; install nftables: " + failure});
    });
  }
  return settings.heartbeat;
}

}  // namespace davit::agent
