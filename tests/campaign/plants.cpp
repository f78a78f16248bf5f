#include "tests/campaign/plants.h"

#include "common/json.h"

namespace davit::test::campaign {
namespace {

void falsify_cards(const Stage& stage, const char* field, const Json& value) {
  stage.sandbox("kill", "agent:n1");
  const Path file = stage.box() / "n1/state/state.json";
  Json state = Json::parse(must(read_file(file)));
  for (Json& card : state.at("cards")) card.at(field) = value;
  must(replace_file(file, state.dump(), 0600));
  stage.sandbox("start", "agent:n1");
}

}  // namespace

void plant_double_grant(const Stage& stage, Workload& workload) {
  Job first = workload.plain(kUsers[0], "vadd", "-w n1");
  first.milliseconds = 100000;
  // The agent would notice a process that has the card open.
  first.script = "WITNESS_LETS_GO=1 $WITNESS";
  workload.submit(first);
  stage.insist("grep -q ^alive evidence/" + first.name + ".*");
  falsify_cards(stage, "lease", nullptr);
  workload.run(workload.plain(kUsers[0], "vadd", "-w n1"));
  stage.ok("touch stop-" + first.name);
}

void plant_skipped_wipe(const Stage& stage, Workload& workload) {
  workload.run(workload.plain(kUsers[0], "vadd", "-w n1"));
  stage.insist("davit card list n1 >cards && ! grep leased cards");
  falsify_cards(stage, "scrubbed", true);
  workload.run(workload.plain(kUsers[1], "vadd", "-w n1"));
}

void plant_open_image(const Stage& stage, Workload& workload) {
  workload.run(workload.plain(kInsider, "secret", "-w n1"));
  Job outsider = workload.plain(kUsers[1], "vadd", "-w n1");
  outsider.script = "touch begun; until [ -e opened ]; do sleep 0.1; done; $WITNESS";
  workload.submit(outsider);
  stage.insist("test -e begun");
  stage.sandbox("kill", "agent:n1");
  stage.ok("chmod 644 $BOX/n1/state/images/*; touch opened");
  stage.insist("grep -q ^end evidence/" + outsider.name + ".*");
  stage.sandbox("start", "agent:n1");
}

}  // namespace davit::test::campaign
