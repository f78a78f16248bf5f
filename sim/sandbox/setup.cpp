#include "sim/sandbox/setup.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <random>

#include "common/os/subprocess.h"
#include "sim/image_builder.h"
#include "sim/sandbox/accounting.h"
#include "sim/sandbox/cards.h"

namespace davit::sim {
namespace {

namespace fs = std::filesystem;

// Slurm's sockets lie below the folder, and a socket's path has at most 107 bytes.
constexpr std::size_t kLongestFolder = 72;

Strings own_entries() {
  Strings names = Sandbox{.nodes = kMostNodes}.node_names();
  names.insert(names.end(), {"accounting", "bin", "env", "etc", "firmware", kHeadHost, "lib", "log",
                             "manager", "parts", "pki", "run", "xrt"});
  return names;
}

// An abstract socket's name is a lock that leaves no file behind.
Fd claim_name(const std::string& name) {
  Fd claim(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(name, &address.sun_path[1]);
  const bool bound =
      ::bind(claim.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0;
  return bound ? std::move(claim) : Fd();
}

bool port_is_free(int port) {
  const Fd probe(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{
      AF_INET, htons(static_cast<std::uint16_t>(port)), {htonl(INADDR_LOOPBACK)}};
  return ::bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
}

bool host_name_is_loopback() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  const addrinfo hints{.ai_family = AF_INET};
  addrinfo* found = nullptr;
  if (::getaddrinfo(name.data(), nullptr, &hints, &found) != 0) return false;
  const in_addr address = reinterpret_cast<const sockaddr_in*>(found->ai_addr)->sin_addr;
  ::freeaddrinfo(found);
  return address.s_addr == htonl(INADDR_LOOPBACK);
}

Result<> install_programs(const Sandbox& sandbox, const Layout& layout) {
  const Path bin = sandbox.dir / "bin";
  for (const char* name :
       {"davit-sim-card.so", "davit-sim-host.so", "davit-sim-loopback.so", "davit-sim-spank.so",
        "spank_davit.so", "davit-stand-in", "davit-own-image"}) {
    TRY(copy_program(layout.private_file(name), sandbox.library(name)));
  }
  if (const char* name = "davit-ib-preload.so"; path_exists(layout.private_file(name)))
    TRY(copy_program(layout.private_file(name), sandbox.library(name)));
  for (const char* name : {"slotted-card", "xbmgmt"})
    TRY(copy_program(layout.data_file(name), sandbox.library(name)));
  // Slurm runs this on the node, where nothing can outlive the reboot to start it again.
  TRY(replace_file(sandbox.library("reboot"),
                   fmt::format("#!/bin/sh\nuname -n >{}\n", sandbox.run("power").native()), 0755));
  if (::mkfifo(sandbox.run("power").c_str(), 0600) != 0) return fail_errno("cannot create a pipe");
  TRY(copy_program(layout.private_file("davit-example-vadd"), bin / "davit-example-vadd"));
  // `davit` finds its other parts from where it is, so the original goes first where it can run.
  const Layout copy(sandbox.library("copy"));
  TRY(make_folder(copy.program("")));
  TRY(copy_program(layout.program("davit"), copy.program("davit")));
  TRY(replace_file(bin / "davit",
                   fmt::format("#!/bin/sh\n[ -x '{0}' ] && exec '{0}' \"$@\"\nexec {1} \"$@\"\n",
                               layout.program("davit").native(), copy.program("davit").native()),
                   0755));
  if (::symlink(DAVIT_XRT_LIBRARY_DIR, (sandbox.dir / "xrt/lib").c_str()) != 0) {
    return fail_errno("cannot link to XRT");
  }
  if (host_name_is_loopback()) return {};
  for (const char* name : {"srun", "salloc", "sattach"}) {
    TRY(replace_file(bin / name,
                     fmt::format("#!/bin/sh\nDAVIT_SIM_HOST_NAME=localhost LD_PRELOAD={} "
                                 "exec \"$(PATH=/usr/local/bin:/usr/bin command -v {})\" \"$@\"\n",
                                 sandbox.library("davit-sim-host.so").native(), name),
                     0755));
  }
  return {};
}

Result<> write_images(const Sandbox& sandbox) {
  const auto write = [&](const std::string& name, const char* design, bool on_starting_shell) {
    return build_image(
               {.design = design, .shell = on_starting_shell ? kStartingShell : kOtherShell})
        .and_then([&](const std::string& image) {
          return replace_file(sandbox.dir / "firmware" / (name + ".xclbin"), image);
        });
  };
  for (const StockFirmware& stock : kStockFirmware) {
    TRY(write(stock.name, stock.name, stock.on_starting_shell));
  }
  // As a shell's package brings one.
  TRY(write("verify-dsp", "verify", false));
  return write("verify", "verify", true);
}

Result<> make_keys(const Sandbox& sandbox, const Layout& layout) {
  const Instant deadline = now() + 1min;
  const Path davit = layout.program("davit");
  const Path pki = sandbox.dir / "pki";
  TRY(output_of({{"mungekey", "--create", "--keyfile", sandbox.etc("munge.key")}}, deadline));
  TRY(output_of({{davit, "pki", "init", pki}}, deadline));
  TRY(output_of({{davit, "pki", "issue", pki, "agent", "login," + join(sandbox.node_names(), ",")}},
                deadline));
  return {};
}

}  // namespace

Result<> copy_program(const Path& from, const Path& to) {
  std::error_code error;
  fs::copy_file(from, to, error);
  if (error || ::chmod(to.c_str(), 0755) != 0) {
    return fail("cannot copy {}: {}", from.native(), error.message());
  }
  return {};
}

Result<Path> prepare_folder(const Path& dir) {
  std::error_code error;
  Path real = fs::weakly_canonical(fs::absolute(dir), error);
  if (!real.has_filename()) real = real.parent_path();
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || contains(std::string_view("/._-+"), c);
  };
  if (real.native().size() > kLongestFolder || !std::ranges::all_of(real.native(), is_plain) ||
      real.native().starts_with("/dev/")) {
    return fail(
        "{} will not do for Slurm: choose a path outside /dev, of at most {} letters, digits "
        "and /._-+",
        real.native(), kLongestFolder);
  }
  const bool was_sandbox = Sandbox::load(real).has_value();
  for (const std::string& name : own_entries()) {
    if (!fs::exists(fs::symlink_status(real / name, error))) continue;
    if (!was_sandbox)
      return fail("{} is in the way; choose an empty folder", (real / name).native());
    fs::remove_all(real / name, error);
    if (error) return fail("cannot remove {}: {}", (real / name).native(), error.message());
  }
  TRY(make_folder(real));
  // mktemp makes folders that other users' jobs could not enter.
  fs::permissions(real, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add,
                  error);
  return real;
}

Result<Fd> claim_slot(Sandbox& sandbox) {
  std::random_device random;
  sandbox.id = fmt::format("{:08x}{:08x}", random(), random());
  const auto first = static_cast<int>(random() % Sandbox::kSlots);
  for (int tried = 0; tried < Sandbox::kSlots; ++tried) {
    sandbox.slot = (first + tried) % Sandbox::kSlots;
    Fd claim = claim_name(fmt::format("davit-sandbox-{}", sandbox.slot));
    bool free = claim && port_is_free(sandbox.manager_port()) &&
                port_is_free(sandbox.second_manager_port()) &&
                port_is_free(sandbox.slurmdbd_port());
    for (int node = 0; node <= sandbox.nodes; ++node)
      free = free && port_is_free(sandbox.slurmd_port(node));
    if (free) return claim;
  }
  return fail("no ports are free for another sandbox");
}

Result<> draw_boot_id(const Sandbox& sandbox, const std::string& node) {
  // In place, since the node has this very file mounted.
  const Fd file = TRY(open_file(sandbox.node_dir(node) / "boot_id", O_WRONLY | O_CREAT, 0644));
  return write_all(file, TRY(read_file("/proc/sys/kernel/random/uuid")));
}

Result<> populate(const Sandbox& sandbox, const Layout& layout, const Tuning& tuning) {
  for (const char* name : {"bin", "etc", "firmware", kHeadHost, "lib", "log", "run/davit", "xrt"}) {
    TRY(make_folder(sandbox.dir / name));
  }
  for (const std::string& node : sandbox.node_names()) {
    TRY(make_folder(sandbox.node_dir(node) / "run"));
    TRY(make_folder(sandbox.node_dir(node) / "spool"));
    TRY(draw_boot_id(sandbox, node));
    TRY(create_cards(sandbox, node, tuning.load_time));
  }
  TRY(install_programs(sandbox, layout));
  TRY(write_images(sandbox));
  TRY(write_config_files(sandbox, layout, tuning));
  if (sandbox.with_accounting) TRY(prepare_accounting(sandbox));
  return make_keys(sandbox, layout);
}

}  // namespace davit::sim
