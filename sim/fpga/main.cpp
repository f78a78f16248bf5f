// davit-sim-fpga PORT (HOST CARD_FOLDER)...: the FPGAs of a sandbox's cards. Each has a JTAG cable
// at HOST:PORT, and a socket in its folder through which the simulated driver loads and runs it.

#include <sys/stat.h>

#include <csignal>
#include <list>

#include "common/os/service.h"
#include "common/text.h"
#include "sim/card/designs.h"
#include "sim/card/layout.h"
#include "sim/fpga/fabric_link.h"
#include "sim/fpga/sandbox_device.h"
#include "sim/fpga/xvc_server.h"
#include "sim/mapped_file.h"

namespace davit::sim {
namespace {

class SandboxFpga {
 public:
  Result<> start(const std::string& host, std::uint16_t port, const Path& folder) {
    memory_ = TRY(map_file(folder / card_file::kMemory, kCardMemorySize));
    cable_ = TRY(XvcServer::start(fabric_, {}, host, port));
    const Path socket = folder / kFabricSocket;
    sockaddr_un address{.sun_family = AF_UNIX};
    socket.native().copy(&address.sun_path[0], sizeof address.sun_path - 1);
    listener_ = Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    remove_file(socket);
    if (::bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) != 0 ||
        ::chmod(socket.c_str(), 0666) != 0 || ::listen(listener_.get(), 8) != 0) {
      return fail_errno("cannot listen on {}", socket.native());
    }
    std::thread([this] { serve_driver(); }).detach();
    return {};
  }

 private:
  void serve_driver() {
    for (;;) {
      const Fd client(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
      const char done = carry_out(read_rest(client).value_or("")) ? 1 : 0;
      std::ignore = write_all(client, {&done, 1});
    }
  }

  bool carry_out(std::string_view request) {
    std::unique_lock lock(fabric_.mutex);
    if (request.starts_with(static_cast<char>(FabricRequest::load))) return fabric_.load(request);
    KernelCall call;
    if (request.size() != 1 + sizeof call) return false;
    request.copy(reinterpret_cast<char*>(&call), sizeof call, 1);
    while (fabric_.clock_stopped()) {
      lock.unlock();
      std::this_thread::sleep_for(5ms);
      lock.lock();
    }
    return fabric_.run_kernel(memory_, call);
  }

  Fabric fabric_{sandbox_silicon(), 10s};
  std::span<char> memory_;
  Fd listener_;
  std::unique_ptr<XvcServer> cable_;
};

Result<> run_fpgas(const Strings& words, std::list<SandboxFpga>& fpgas) {
  const auto port = words.size() % 2 == 1 ? parse_integer<std::uint16_t>(words[0]) : std::nullopt;
  if (!port) return fail("davit-sim-fpga is run by davit-sandbox, not by hand");
  for (std::size_t i = 1; i < words.size(); i += 2) {
    TRY(fpgas.emplace_back().start(words[i], *port, words[i + 1]));
  }
  for (;;) ::pause();
}

}  // namespace
}  // namespace davit::sim

int main(int argc, char** argv) {
  std::signal(SIGPIPE, SIG_IGN);
  std::list<davit::sim::SandboxFpga> fpgas;
  std::quick_exit(davit::exit_status(davit::sim::run_fpgas({argv + 1, argv + argc}, fpgas)));
}
