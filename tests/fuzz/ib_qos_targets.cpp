#include "ib_qos/json.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

const ib::TableKeys& planned_keys() {
  static const ib::TableKeys keys =
      must(ib::make_plan({{{.name = "bulk"}, {.name = "latency", .sl = 1, .priority = true}}}, {}))
          .keys;
  return keys;
}

Strings opensm_seeds() {
  return {
      ib::keys_text(planned_keys()),
      "# A site's\r\nm_key 0x10\r\nmax_op_vls 3\r\nrouting_engine \"torus-2QoS\"\r\nqos TRUE\r\n"
      "qos_ca_high_limit -1\r\nqos_swe_vlarb_low 0:4,1:300\r\nqos_max_vls 4\r\nqos_sl2vl (null)"};
}

bool run_opensm(const std::string& input) {
  ib::management_key_in(input);
  for (const ib::PortShape& shape : {ib::PortShape{}, {2, 64, 64}}) {
    for (const ib::Finding& finding : ib::explain_opensm_conf(input, shape).findings) {
      require_printable({finding.message});
    }
  }
  const auto edited = ib::with_table_keys(input, planned_keys());
  if (accepted(edited)) {
    require(ib::management_key_in(*edited) == ib::management_key_in(input), "other keys stay");
  }
  return edited && ib::parse_opensm_conf(input).enabled;
}

Strings survey_seeds() {
  const ib::Tables tables = ib::tables_of(planned_keys())[ib::PortKind::adapter];
  return {to_text(ib::Survey{.groups = {{{.tables = tables}, {{1, 1, "n1"}}}},
                             .unread = {{{2, 1, "n2"}, "no answer"}}})};
}

// What an agent reports of the fabric, and keeps during a change.
bool run_survey(const std::string& input) {
  const auto survey = parse_json_object(input).and_then(decode<ib::Survey>);
  if (!accepted(survey)) return false;
  const Json stored = *survey;
  require(Json(must(decode<ib::Survey>(stored))) == stored, "a survey reads as written");
  return true;
}

}  // namespace

Targets ib_qos_targets() {
  return {{"opensm_conf", opensm_seeds, run_opensm}, {"fabric_survey", survey_seeds, run_survey}};
}

}  // namespace davit::fuzz
