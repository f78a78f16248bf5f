// davit-card-state REQUEST: one capture, restore or self-test. It is a process of its own because
// calls into XRT can crash or hang.

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "fpga/drivers/xrt/device.h"
#include "fpga/state/helper_request.h"
#include "fpga/state/jtag_access.h"

namespace davit::fpga {
namespace {

// A successor of a killed agent must not find this process still at the card.
void die_with_the_agent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

Result<> act_as(uid_t user) {
  if (::seteuid(user) != 0) return fail_errno("cannot become uid {}", user);
  die_with_the_agent();  // A change of user makes the kernel forget it.
  return {};
}

// Root may write where a user may not, even through that user's descriptor: past a quota, say. So
// a capture runs as its user, but for opening the cable, which a site should reserve for root.
class UserAccess : public JtagAccess {
 public:
  using JtagAccess::JtagAccess;
  Result<std::unique_ptr<ConfigPort>> open_port(Instant deadline) override {
    const uid_t user = ::geteuid();
    TRY(act_as(::getuid()));
    auto port = JtagAccess::open_port(deadline);
    TRY(act_as(user));
    return port;
  }
};

// Loads go through XRT, which decouples the shell from the region meanwhile.
class XrtAccess : public UserAccess {
 public:
  XrtAccess(const XvcAddress& cable, XrtDevice device)
      : UserAccess(cable), device_(std::move(device)) {}

  Result<> load(const Path& image, Instant /*deadline*/) override {
    Result<> loaded = device_.load(image);
    if (loaded || loaded.error().kind != ErrorKind::conflict) return loaded;
    return fail("the card is in use; a program must restore before it opens its kernels");
  }

  Result<> read_memory(std::uint64_t address, std::span<char> bytes) override {
    return device_.read_memory(address, bytes);
  }
  Result<> write_memory(std::uint64_t address, std::string_view bytes) override {
    return device_.write_memory(address, bytes);
  }

 private:
  XrtDevice device_;
};

Result<std::unique_ptr<CardAccess>> reach_card(const HelperRequest& request,
                                               const StatePlan& plan) {
  const XvcAddress cable = TRY(XvcAddress::parse(request.cable));
  if (!plan.bitstream().entry_at) return std::make_unique<UserAccess>(cable);
  XrtDevice card = TRY(XrtDevice::open(request.card, request.folder));
  if (request.action == "snapshot" && card.loaded_uuid() != TRY(read_xclbin(plan.image())).uuid) {
    return fail("the card no longer holds the job's firmware");
  }
  return std::make_unique<XrtAccess>(cable, std::move(card));
}

Result<Json> serve_request(const char* argument) try {
  const auto request = TRY(decode<HelperRequest>(TRY(parse_json_object(argument))));
  const Instant deadline = now() + Duration(request.timeout_ms);
  const StatePlan plan = TRY(StatePlan::make(request.image, TRY(read_profile(request.profile))));
  const auto card = TRY(reach_card(request, plan));
  const StateJob job{plan,
                     *card,
                     {approval_path(request.folder, request.card), request.cable},
                     Path(request.folder) / ("patched-" + request.card),
                     deadline};
  const Fd file(::dup(STDIN_FILENO));
  if (request.action == "snapshot") {
    TRY(act_as(request.user));
    return Json{{"stopped_ms", TRY(capture_state(job, file)).count()}};
  }
  TRY(request.action == "restore" ? restore_state(job, file) : self_test(job));
  return Json::object();
} catch (const std::exception& error) {
  return fail("XRT: {}", error.what());
}

}  // namespace
}  // namespace davit::fpga

int main(int argc, char** argv) try {
  using davit::Json;
  davit::fpga::die_with_the_agent();
  const auto answer = argc == 2
                          ? davit::fpga::serve_request(argv[1])
                          : davit::fail("davit-card-state is run by davit-agent, not by hand");
  fmt::print("\n{}\n",
             davit::to_text(answer ? *answer
                                   : Json{{"error", davit::printable(answer.error().message)},
                                          {"kind", answer.error().kind}}));
  return answer ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
