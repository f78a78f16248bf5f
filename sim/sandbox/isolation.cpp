#include "sim/sandbox/isolation.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "sim/sandbox/cards.h"

namespace davit::sim {
namespace {

const Path kCgroupRoot = "/sys/fs/cgroup";

bool is_file_system(const Path& path, long type) {
  struct statfs status{};
  return ::statfs(path.c_str(), &status) == 0 && status.f_type == type;
}

bool host_is_unified() { return is_file_system(kCgroupRoot, CGROUP2_SUPER_MAGIC); }

// The sandbox's top cgroup in each hierarchy that its Slurm uses.
std::vector<Path> top_cgroups(const Sandbox& sandbox) {
  const std::string name = "davit-sandbox-" + sandbox.id;
  if (sandbox.cgroup_version == 1) {
    return {kCgroupRoot / "devices" / name, kCgroupRoot / "freezer" / name};
  }
  return {(host_is_unified() ? kCgroupRoot : kCgroupRoot / "unified") / name};
}

Result<> join_cgroups(const Sandbox& sandbox, const Path& below_top) {
  for (const Path& top : top_cgroups(sandbox)) {
    TRY(make_folder(top / below_top));
    TRY(write_in_place(top / below_top / "cgroup.procs", "0"));
  }
  return {};
}

// One pass, from the leaves up. Returns whether the cgroup is gone.
bool kill_and_remove(const Path& cgroup) {
  std::error_code ignored;
  // A frozen process does not die.
  std::ignore = write_in_place(cgroup / "freezer.state", "THAWED");
  for (const Path& child : list_folder(cgroup)) {
    if (std::filesystem::is_directory(child, ignored)) kill_and_remove(child);
  }
  for (const std::string& line : split(read_file(cgroup / "cgroup.procs").value_or(""), "\n")) {
    if (const pid_t pid = parse_integer<pid_t>(line).value_or(0); pid > 1) ::kill(pid, SIGKILL);
  }
  return ::rmdir(cgroup.c_str()) == 0 || errno == ENOENT;
}

Result<> mount_at(const Path& target, const char* source, const char* type, unsigned long flags,
                  const char* options = nullptr) {
  if (::mount(source, target.c_str(), type, flags, options) == 0) return {};
  return fail_errno("cannot mount {}", target.native());
}

Result<> bind_at(const Path& target, const Path& source) {
  return mount_at(target, source.c_str(), nullptr, MS_BIND);
}

Result<> mount_private_dev(const Sandbox& sandbox, const std::string& node) {
  const Path dev = sandbox.node_dir(node) / "dev";
  TRY(make_folder(dev));
  TRY(mount_at(dev, "dev", "tmpfs", MS_NOSUID, "mode=755"));
  for (const char* name : {"null", "zero", "full", "random", "urandom", "tty", "ptmx"}) {
    struct stat host{};
    const Path copy = dev / name;
    if (::stat((Path("/dev") / name).c_str(), &host) != 0 ||
        ::mknod(copy.c_str(), S_IFCHR, host.st_rdev) != 0 || ::chmod(copy.c_str(), 0666) != 0) {
      return fail_errno("cannot copy /dev/{}", name);
    }
  }
  for (const auto& [name, target] :
       {std::pair("fd", ""), {"stdin", "/0"}, {"stdout", "/1"}, {"stderr", "/2"}}) {
    if (::symlink(fmt::format("/proc/self/fd{}", target).c_str(), (dev / name).c_str()) != 0) {
      return fail_errno("cannot create /dev/{}", name);
    }
  }
  TRY(make_folder(dev / "shm", 01777));
  TRY(make_folder(dev / "pts"));
  TRY(bind_at(dev / "pts", "/dev/pts"));
  // Users may mount a /proc of their own only if one is in full view, and the node's has a file
  // covered.
  TRY(make_folder(dev / ".whole/proc", 0700));
  TRY(mount_at(dev / ".whole/proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC));
  TRY(create_device_files(sandbox, node, dev));
  return mount_at("/dev", dev.c_str(), nullptr, MS_MOVE);
}

// In a cgroup namespace, a fresh mount shows the node's own subtree as the root.
Result<> mount_private_cgroups(const Sandbox& sandbox) {
  if (::umount2(kCgroupRoot.c_str(), MNT_DETACH) != 0)
    return fail_errno("cannot hide the host's cgroups");
  if (sandbox.cgroup_version == 2) {
    TRY(mount_at(kCgroupRoot, "cgroup2", "cgroup2", 0));
    return make_folder(kCgroupRoot / "system.slice");  // Slurm expects systemd to have made it.
  }
  TRY(mount_at(kCgroupRoot, "cgroups", "tmpfs", 0, "mode=755"));
  for (const char* controller : {"devices", "freezer"}) {
    TRY(make_folder(kCgroupRoot / controller));
    TRY(mount_at(kCgroupRoot / controller, "cgroup", "cgroup", 0, controller));
  }
  return {};
}

}  // namespace

Result<int> choose_cgroup_version(int wanted) {
  const bool has_v1 = is_file_system(kCgroupRoot / "devices", CGROUP_SUPER_MAGIC) &&
                      is_file_system(kCgroupRoot / "freezer", CGROUP_SUPER_MAGIC);
  const bool has_v2 =
      host_is_unified() || is_file_system(kCgroupRoot / "unified", CGROUP2_SUPER_MAGIC);
  if (wanted != 2 && has_v1) return 1;
  if (wanted != 1 && has_v2) return 2;
  return fail("this host has no cgroup{} under {}", wanted == 0 ? "s" : fmt::format(" v{}", wanted),
              kCgroupRoot.native());
}

Result<> destroy_cgroups(const Sandbox& sandbox) {
  const Instant deadline = now() + 20s;
  const std::vector<Path> tops = top_cgroups(sandbox);
  while (std::ranges::count_if(tops, kill_and_remove) < std::ssize(tops)) {
    if (now() > deadline) return fail("processes in {} do not die", tops[0].native());
    std::this_thread::sleep_for(10ms);
  }
  return {};
}

Result<> kill_all_on_host(const Sandbox& sandbox, const std::string& host) {
  const Instant deadline = now() + 20s;
  for (bool all_gone = false; !all_gone; std::this_thread::sleep_for(10ms)) {
    if (now() > deadline) return fail("processes on {} do not die", host);
    all_gone = true;
    for (const Path& top : top_cgroups(sandbox)) {
      // The daemons first, so that they cannot report their jobs' end.
      all_gone = kill_and_remove(top / host / "services") && all_gone;
      for (const Path& child : list_folder(top / host)) {
        std::error_code ignored;
        if (!std::filesystem::is_directory(child, ignored)) continue;
        all_gone = kill_and_remove(child) && all_gone;
      }
    }
  }
  if (sandbox.cgroup_version == 1) return {};
  return make_folder(top_cgroups(sandbox).at(0) / host / "system.slice");
}

Result<> become_host(const Sandbox& sandbox, const std::string& host) {
  TRY(join_cgroups(sandbox, host));
  if (::unshare(CLONE_NEWCGROUP) != 0) return fail_errno("cannot create a cgroup namespace");
  if (::unshare(CLONE_NEWNS | CLONE_NEWUTS) != 0 || ::sethostname(host.data(), host.size()) != 0) {
    return fail_errno("cannot create namespaces");
  }
  TRY(mount_at("/", "none", nullptr, MS_REC | MS_SLAVE));
  TRY(bind_at("/etc/hosts", sandbox.etc("hosts")));
  if (host == kHeadHost) return {};
  TRY(bind_at(sandbox.run("davit"), sandbox.node_dir(host) / "run"));
  // As the agent's unit does. A kernel without huge pages refuses it.
  TRY(make_folder(sandbox.checkpoint_store()));
  std::ignore = mount_at(sandbox.checkpoint_store(), "davit-cache", "tmpfs",
                         MS_NOSUID | MS_NODEV | MS_NOEXEC, "huge=within_size,mode=1733");
  // systemd-nspawn covers it with a deleted file, on which nothing can be mounted.
  constexpr const char* kBootId = "/proc/sys/kernel/random/boot_id";
  ::umount2(kBootId, MNT_DETACH);
  TRY(bind_at(kBootId, sandbox.node_dir(host) / "boot_id"));
  TRY(bind_at("/sys/bus/pci", pci_tree(sandbox, host)));
  TRY(mount_private_cgroups(sandbox));
  return mount_private_dev(sandbox, host);
}

Result<> stay_outside(const Sandbox& sandbox) { return join_cgroups(sandbox, "outside"); }

Result<> enter_host(const Sandbox& sandbox, const std::string& host, pid_t keeper) {
  TRY(join_cgroups(sandbox, Path(host) / "services"));
  for (const char* kind : {"cgroup", "uts", "mnt"}) {
    const Fd space = TRY(open_file(fmt::format("/proc/{}/ns/{}", keeper, kind), O_RDONLY));
    if (::setns(space.get(), 0) != 0) return fail_errno("cannot enter {}", host);
  }
  return {};
}

}  // namespace davit::sim
