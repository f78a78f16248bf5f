// davit.lua, in the Lua that slurmctld embeds.

#include <lua.hpp>

#include <array>

#include "batch/request.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

// libFuzzer takes what is in this section for coverage, and so is guided by the scripts' lines.
[[gnu::used, gnu::section("__libfuzzer_extra_counters")]] std::array<std::uint8_t, 8192> lines_run;

void count_line(lua_State* lua, lua_Debug* place) {
  lua_getinfo(lua, "S", place);
  ++lines_run[(257U * place->lastlinedefined + place->currentline) % lines_run.size()];
}

void call_lua(lua_State* lua, const Strings& arguments, int results) {
  for (const std::string& text : arguments) lua_pushlstring(lua, text.data(), text.size());
  if (lua_pcall(lua, static_cast<int>(arguments.size()), results, 0) != 0) {
    throw std::runtime_error(lua_tostring(lua, -1));
  }
}

lua_State* start_lua() {
  lua_State* lua = luaL_newstate();
  luaL_openlibs(lua);
  luaL_loadfile(lua, (test::source_dir() / "tests/fuzz/submit.lua").c_str());
  call_lua(lua, {test::source_dir() / "spank_plugin/davit.lua", scratch_path("snapshot")}, 1);
  lua_sethook(lua, count_line, LUA_MASKLINE, 0);
  return lua;
}

struct Submitted {
  std::string refusal;
  std::string admin_comment;
};

Submitted submit_to_lua(const std::string& job_and_edit) {
  static const std::unique_ptr<lua_State, void (*)(lua_State*)> lua(start_lua(), lua_close);
  const auto [job, edit] = halves(job_and_edit);
  lua_settop(lua.get(), 1);
  lua_pushvalue(lua.get(), 1);
  call_lua(lua.get(), {job, edit}, 2);
  return {lua_tostring(lua.get(), -2), lua_tostring(lua.get(), -1)};
}

Strings catalog_seeds() {
  return {fmt::format(R"(davit-snapshot 1
firmware fft 1 current
firmware vadd 1 old
firmware vadd 2 current
module vadd 2 add fixed 0
module vadd 2 fir small 1
limit fft account physics
limit fft group staff 100 user,other
zone main default,fenced physics
zone lab other,fenced,own-images
board u250 2 main
shell x_u250_a u250 2 - lab
offer vadd 2 u250 2 {0} main 4
flash-offer fft 1 u250 2 {0} main 1
class latency 1
class_access latency u1000 g5
class_groups latency staff,domain%20users
class_license latency davit_sl_1:1000
class_feature latency davit_sl_1
)",
                      std::string(64, 'a'))};
}

Strings job_seeds() {
  return {
      "fpga_fw=vadd@2\ntres_per_node=gres:gpu:1,gres/fpga:u250=2\nfeatures=a|b\nprefer=(c|d)" +
          kBetween + "tres_per_node=gres:gpu:2\nfeatures=e\nadmin_comment=x",
      "fpga_module=add,fir\nadmin_comment=site davit:1;cards=9",
      "fpga_fw=fft\naccount=physics\ncomment=mine\narray_inx=1-2",
      "ib_sl=latency\nlicenses=a:1,davit_sl_2\ntres_per_node=gres:fpga" + kBetween + "licenses=b",
      fmt::format("fpga_fw=./a b\nfpga_zone=lab\nown_image={}:x_u250_a::{}", std::string(64, 'b'),
                  percent_encoded("/home/a b"))};
}

bool run_job(const std::string& input) {
  put("snapshot", catalog_seeds()[0]);
  const auto [refusal, admin_comment] = submit_to_lua(input);
  require(!refusal.starts_with("davit: internal error"), "a user's mistake is explained");
  require_printable({refusal});
  require(batch::parse_request(admin_comment).has_value(), "an agent can read the pin");
  return refusal.empty();
}

// A damaged snapshot may give any refusal, but no error may reach Slurm, which would accept the
// job.
bool run_catalog(const std::string& input) {
  put("snapshot", input);
  bool all = true;
  for (const std::string& job : job_seeds()) {
    const auto [refusal, admin_comment] = submit_to_lua(job);
    require(!refusal.empty() || admin_comment.find("davit:1;") != std::string::npos,
            "a job is refused or pinned");
    all &= refusal.empty();
  }
  return all;
}

}  // namespace

Targets lua_targets() {
  return {{"lua_job", job_seeds, run_job}, {"lua_snapshot", catalog_seeds, run_catalog}};
}

}  // namespace davit::fuzz
