#include "batch/constraint.h"
#include "batch/gres.h"
#include "batch/request.h"
#include "batch/site_adapter_output.h"
#include "cli/slurm/config_edits.h"
#include "cli/slurm/lua_script.h"
#include "common/model/names.h"
#include "common/os/confinement.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

Strings pin_seeds() {
  const std::string cards = "site's words davit:1;sl=1;class=latency;cards=2;board=u250";
  const std::string image = ";image=" + std::string(64, 'a');
  return {cards + ";fw=vadd@1" + image + ";zone=z", cards + ";modules=a,b;from=x@1,y@2",
          cards + ";file=" + percent_encoded("/a b") + image + ";shells=s,t"};
}

bool run_pin(const std::string& input) {
  const auto request = batch::parse_request(input);
  if (!accepted(request) || !*request) return false;
  const batch::Request& asked = **request;
  require(!asked.programs() || asked.cards > 0, "an image has a card");
  require(asked.service_level.value_or(0) <= 15, "a service level exists");
  for (const auto& digest : asked.digests) must(check_digest(digest));
  return true;
}

Strings gres_seeds() {
  return {batch::merge_gres("gpu:a100:2(S:0-1)", {{"u250", 2}}, {{"u250", 4}, {"u280", 1}}),
          "fpga:u250(CNT:2),fpga"};
}

bool run_gres(const std::string& input) {
  const batch::CardCounts cards = batch::cards_in(input);
  for (const auto& [board, count] : cards) require(count > 0, "a board has cards");
  const std::string merged = batch::merge_gres(input, {{"u250", 1}}, {{"u250", 2}});
  require(merged.ends_with("fpga:u250:1,fpga:1"), "the node's cards are written");
  return !cards.empty();
}

Strings gres_conf_seeds() {
  return {
      "NodeName=n[1-2] Name=fpga Type=\"u250\" \\\r\n Count=2 # two\nName=gpu File=x\n"
      "Include more.conf" +
      kBetween + "Name=FPGA Type=u280"};
}

bool run_gres_conf(const std::string& input) {
  const auto [main, more] = halves(confined(input));
  put("more.conf", more);
  return accepted(batch::configured_cards(put("gres.conf", main), "n1"));
}

Strings slurm_conf_seeds() {
  return {
      "GresTypes = gpu # ours\r\nNodeName=DEFAULT Gres=gpu:1\nTaskPlugin=task/none\n"
      "NodeName=n[1-3] NodeAddr=a[1-3] Port=[1-3] \\\n Reason=\"a b\"\n" +
      kBetween + "-- davit.lua\nlocal a = '--' --[[ b\n]]\nreturn slurm.SUCCESS\n"};
}

bool run_slurm_conf(const std::string& input) {
  const auto [conf, script] = halves(confined(input));
  put("slurm/job_submit.lua", script);
  const auto files = cli::SlurmFiles::read(put("slurm/slurm.conf", conf));
  if (!accepted(files)) return false;
  require(cli::closing_return(script).value_or(0) <= script.size(), "a return lies in the script");
  require(cli::lua_code(script).size() == script.size(), "code keeps its place without comments");
  const auto edited = cli::add_davit(*files, {{{"n2", {{"u250", 2}}}}}, "/davit.lua");
  return accepted(edited) && edited->warnings.size() == 2;
}

Strings constraint_seeds() {
  return {"[a*2&b*1]|(c,a)&" + batch::can_run_feature({"vadd", "1"}),
          batch::merge_features("a,b", {batch::shell_feature("x y"), batch::zone_feature("z")})};
}

bool run_constraint(const std::string& input) {
  const bool with_all = batch::meets(input, [](const std::string&) { return true; });
  const bool with_some = batch::meets(input, [](const std::string& name) { return name != "c"; });
  require(with_all || !with_some, "a further feature does a node no harm");
  const std::set<std::string> own = batch::own_features(input);
  const std::string merged = batch::merge_features(input, own);
  require(batch::merge_features(merged, own) == merged, "merging twice changes nothing");
  return with_some;
}

Strings script_seeds() {
  return {"id=7 uid=1000 state=running run=2 nodes=n[1-2] cards=1 fw=vadd@1 modules=a,b account=x",
          "name=n1 state=busy drained=yes features=davit_zone_z cards=fpga:u250:2 reason=a fan"};
}

bool run_script(const std::string& input) {
  const batch::Node node = batch::parse_node_line(input);
  require_printable({node.name, node.state, node.reason});
  const auto job = batch::parse_job_line(input, "n1");
  if (job) accepted(batch::request_for(job->card_request));
  return accepted(job) || !node.name.empty();
}

Strings cgroup_seeds() {
  return {"3:cpu:/\n2:devices,pids:/slurm/uid_0/job_1/step_0/task_0\n",
          "0::/system.slice/slurmstepd.scope/job_1/step_batch/user\n"};
}

bool run_cgroup(const std::string& input) {
  const auto step = find_step_cgroup(input, "/cgroup");
  require(!step || step->path.filename().native().starts_with("step_"), "a rule hits only a step");
  return step.has_value();
}

}  // namespace

Targets slurm_targets() {
  return {{"pin", pin_seeds, run_pin},
          {"gres", gres_seeds, run_gres},
          {"gres_conf", gres_conf_seeds, run_gres_conf},
          {"slurm_conf", slurm_conf_seeds, run_slurm_conf},
          {"constraint", constraint_seeds, run_constraint},
          {"batch_script", script_seeds, run_script},
          {"cgroup", cgroup_seeds, run_cgroup}};
}

}  // namespace davit::fuzz
