#include "spank_plugin/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>

namespace davit::plugin {
namespace {

// The kernel refuses a request with stray bytes, and {} would clear only the union's first member.
bpf_attr blank_request() {
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  return request;
}

int call_bpf(bpf_cmd command, bpf_attr& request) {
  return static_cast<int>(::syscall(SYS_bpf, command, &request, sizeof request));
}

bpf_insn load_word(std::uint8_t target, std::size_t offset) {
  bpf_insn load{BPF_LDX | BPF_MEM | BPF_W, 0, BPF_REG_1, static_cast<std::int16_t>(offset), 0};
  load.dst_reg = target & 0xf;
  return load;
}

bpf_insn skip_unless(std::uint8_t source, std::uint32_t value, std::int16_t instructions) {
  bpf_insn jump{BPF_JMP | BPF_JNE | BPF_K, 0, 0, instructions, static_cast<std::int32_t>(value)};
  jump.dst_reg = source & 0xf;
  return jump;
}

std::vector<bpf_insn> filter_program(std::span<const DeviceFile> devices) {
  constexpr std::uint8_t kType = BPF_REG_2;
  constexpr std::uint8_t kMajor = BPF_REG_3;
  constexpr std::uint8_t kMinor = BPF_REG_4;
  constexpr bpf_insn kDeny{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0};
  constexpr bpf_insn kAllow{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1};
  constexpr bpf_insn kExit{BPF_JMP | BPF_EXIT, 0, 0, 0, 0};
  std::vector<bpf_insn> program{load_word(kType, offsetof(bpf_cgroup_dev_ctx, access_type)),
                                {BPF_ALU | BPF_AND | BPF_K, kType, 0, 0, 0xffff},
                                load_word(kMajor, offsetof(bpf_cgroup_dev_ctx, major)),
                                load_word(kMinor, offsetof(bpf_cgroup_dev_ctx, minor))};
  for (const DeviceFile& device : devices) {
    program.insert(program.end(), {skip_unless(kType, BPF_DEVCG_DEV_CHAR, 4),
                                   skip_unless(kMajor, device.major_number, 3),
                                   skip_unless(kMinor, device.minor_number, 2), kDeny, kExit});
  }
  program.insert(program.end(), {kAllow, kExit});
  return program;
}

Result<std::vector<Fd>> filters_in_force(const Fd& cgroup) {
  std::array<std::uint32_t, 64> ids{};
  bpf_attr query = blank_request();
  query.query.target_fd = cgroup.get();
  query.query.attach_type = BPF_CGROUP_DEVICE;
  query.query.query_flags = BPF_F_QUERY_EFFECTIVE;
  query.query.prog_ids = reinterpret_cast<std::uintptr_t>(ids.data());
  query.query.prog_cnt = ids.size();
  if (call_bpf(BPF_PROG_QUERY, query) != 0) return fail_errno("cannot list device filters");

  std::vector<Fd> filters;
  const std::span found(ids.data(), query.query.prog_cnt);
  std::ranges::sort(found);
  for (const std::uint32_t id : std::span(found.begin(), std::unique(found.begin(), found.end()))) {
    bpf_attr lookup = blank_request();
    lookup.prog_id = id;
    if (!filters.emplace_back(call_bpf(BPF_PROG_GET_FD_BY_ID, lookup))) {
      return fail_errno("cannot open device filter {}", id);
    }
  }
  return filters;
}

Result<Fd> load_device_filter(std::span<const DeviceFile> devices) {
  const std::vector<bpf_insn> program = filter_program(devices);
  bpf_attr load = blank_request();
  load.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  load.insns = reinterpret_cast<std::uintptr_t>(program.data());
  load.insn_cnt = static_cast<std::uint32_t>(program.size());
  load.license = reinterpret_cast<std::uintptr_t>("Apache-2.0");
  Fd filter(call_bpf(BPF_PROG_LOAD, load));
  if (!filter) return fail_errno("cannot load a device filter");
  return filter;
}

}  // namespace

Result<> attach_device_filter(const Path& cgroup, std::span<const DeviceFile> devices) {
  const Fd target = TRY(open_file(cgroup, O_RDONLY | O_DIRECTORY));
  // Any filter here displaces an overridable one above, such as Slurm's for the job's GPUs.
  // So those come along, and go first.
  std::vector<Fd> filters = TRY(filters_in_force(target));
  Fd own = TRY(load_device_filter(devices));
  filters.push_back(std::move(own));
  for (const Fd& filter : filters) {
    bpf_attr attach = blank_request();
    attach.target_fd = target.get();
    attach.attach_bpf_fd = filter.get();
    attach.attach_type = BPF_CGROUP_DEVICE;
    attach.attach_flags = BPF_F_ALLOW_MULTI;
    if (call_bpf(BPF_PROG_ATTACH, attach) != 0) {
      return fail_errno("cannot attach a device filter to {}", cgroup.native());
    }
  }
  return {};
}

}  // namespace davit::plugin
