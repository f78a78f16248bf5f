#include "common/os/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <cstring>

namespace davit {
namespace {

constexpr bpf_insn kExit{BPF_JMP | BPF_EXIT, 0, 0, 0, 0};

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

bpf_insn skip_unless(std::uint8_t source, std::uint32_t value, std::size_t instructions) {
  bpf_insn jump{BPF_JMP | BPF_JNE | BPF_K, 0, 0, static_cast<std::int16_t>(instructions),
                static_cast<std::int32_t>(value)};
  jump.dst_reg = source & 0xf;
  return jump;
}

// What the kernel calls it in a filter. No process is in cgroup 0, or in one that is gone.
std::uint64_t cgroup_id(const Path& cgroup) {
  std::uint64_t id = 0;
  alignas(file_handle) std::array<char, sizeof(file_handle) + sizeof id> space{};
  auto* handle = reinterpret_cast<file_handle*>(space.data());
  handle->handle_bytes = sizeof id;
  int mount = 0;
  if (::name_to_handle_at(AT_FDCWD, cgroup.c_str(), handle, &mount, 0) == 0) {
    std::memcpy(&id, &space[sizeof(file_handle)], sizeof id);
  }
  return id;
}

// Ends the program with a denial, unless the process is in the cgroup `except`.
std::vector<bpf_insn> denial(const Path& except) {
  constexpr bpf_insn kDeny{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 0};
  if (except.empty()) return {kDeny, kExit};
  const std::uint64_t id = cgroup_id(except);
  return {{BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_get_current_cgroup_id},
          {BPF_DW | BPF_LD, BPF_REG_1, 0, 0, static_cast<std::int32_t>(id)},
          {0, 0, 0, 0, static_cast<std::int32_t>(id >> 32)},
          {BPF_JMP | BPF_JEQ | BPF_X, BPF_REG_0, BPF_REG_1, 2, 0},
          kDeny,
          kExit};
}

std::vector<bpf_insn> filter_program(std::span<const DeviceRule> rules) {
  // These registers outlast a call.
  constexpr std::uint8_t kType = BPF_REG_6;
  constexpr std::uint8_t kMajor = BPF_REG_7;
  constexpr std::uint8_t kMinor = BPF_REG_8;
  constexpr bpf_insn kAllow{BPF_ALU64 | BPF_MOV | BPF_K, BPF_REG_0, 0, 0, 1};
  std::vector<bpf_insn> program{load_word(kType, offsetof(bpf_cgroup_dev_ctx, access_type)),
                                {BPF_ALU | BPF_AND | BPF_K, kType, 0, 0, 0xffff},
                                load_word(kMajor, offsetof(bpf_cgroup_dev_ctx, major)),
                                load_word(kMinor, offsetof(bpf_cgroup_dev_ctx, minor))};
  for (const auto& [device, except] : rules) {
    const std::vector<bpf_insn> verdict = denial(except);
    program.insert(program.end(), {skip_unless(kType, BPF_DEVCG_DEV_CHAR, verdict.size() + 2),
                                   skip_unless(kMajor, device.major_number, verdict.size() + 1),
                                   skip_unless(kMinor, device.minor_number, verdict.size())});
    std::ranges::copy(verdict, std::back_inserter(program));
  }
  program.insert(program.end(), {kAllow, kExit});
  return program;
}

Result<Fd> open_filter(std::uint32_t id) {
  bpf_attr lookup = blank_request();
  lookup.prog_id = id;
  Fd filter(call_bpf(BPF_PROG_GET_FD_BY_ID, lookup));
  if (!filter) return fail_errno("cannot open device filter {}", id);
  return filter;
}

Result<std::uint32_t> id_of(const Fd& filter) {
  bpf_prog_info info{};
  bpf_attr request = blank_request();
  request.info.bpf_fd = filter.get();
  request.info.info_len = sizeof info;
  request.info.info = reinterpret_cast<std::uintptr_t>(&info);
  if (call_bpf(BPF_OBJ_GET_INFO_BY_FD, request) != 0) return fail_errno("cannot name a filter");
  return info.id;
}

Result<> change_attachment(bpf_cmd command, const Fd& cgroup, const Fd& filter) {
  bpf_attr request = blank_request();
  request.target_fd = cgroup.get();
  request.attach_bpf_fd = filter.get();
  request.attach_type = BPF_CGROUP_DEVICE;
  request.attach_flags = command == BPF_PROG_ATTACH ? BPF_F_ALLOW_MULTI : 0;
  if (call_bpf(command, request) != 0) return fail_errno("cannot change its device filters");
  return {};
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
    Fd filter = TRY(open_filter(id));
    filters.push_back(std::move(filter));
  }
  return filters;
}

Result<Fd> load_device_filter(std::span<const DeviceRule> rules) {
  const std::vector<bpf_insn> program = filter_program(rules);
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

Result<std::uint32_t> attach_device_filter(const Path& cgroup, std::span<const DeviceRule> rules) {
  const Fd target = TRY(open_file(cgroup, O_RDONLY | O_DIRECTORY));
  // Any filter here displaces an overridable one above, such as Slurm's for the job's GPUs.
  // So those come along, and go first.
  std::vector<Fd> filters = TRY(filters_in_force(target));
  Fd own = TRY(load_device_filter(rules));
  filters.push_back(std::move(own));
  for (const Fd& filter : filters) {
    TRY(about(cgroup.native(), change_attachment(BPF_PROG_ATTACH, target, filter)));
  }
  return id_of(filters.back());
}

Result<std::uint32_t> replace_device_filter(const Path& cgroup, std::uint32_t id,
                                            std::span<const DeviceRule> rules) {
  const Fd target = TRY(open_file(cgroup, O_RDONLY | O_DIRECTORY));
  const Fd old = TRY(open_filter(id));
  const Fd fresh = TRY(load_device_filter(rules));
  TRY(about(cgroup.native(), change_attachment(BPF_PROG_ATTACH, target, fresh)));
  TRY(about(cgroup.native(), change_attachment(BPF_PROG_DETACH, target, old)));
  return id_of(fresh);
}

}  // namespace davit
