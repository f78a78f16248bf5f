#include "ib_qos/json.h"
#include "ib_qos/site/site_files.h"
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

Strings policy_seeds() {
  return {
      "port-groups port-group\nname: a\nport-name: n1/P1\npkey: 0x10\nend-port-group "
      "end-port-groups\n"
      "qos-levels qos-level\nname: fast\nsl: 1\nend-qos-level end-qos-levels\n"
      "qos-match-rules qos-match-rule\nsource: a\nqos-level-name: fast\nend-qos-match-rule "
      "end-qos-match-rules\n"
      "qos-ulps\ndefault: 0\nipoib: 2\nsdp, port-num 1-9 : 3\nend-qos-ulps" +
      kBetween +
      "Default=0x7fff,ipoib: ALL=full;\nblue=0x10,sl=5:\nmgid=ff12::1,sl=6\n0x1=full, SELF;\n"};
}

bool run_policy(const std::string& input) {
  const auto [policy, partitions] = halves(input);
  const ib::SiteFiles files{{"policy", policy}, {"partitions", partitions}};
  const ib::Subnet subnet{{1, ib::NodeType::adapter, "n1", 1, 1, true},
                          {2, ib::NodeType::adapter, "n2", 1, 2}};
  const ib::Storage storage{{"files", 2, {"lustre", "ipoib"}}};
  const ib::SiteReport report = ib::report_on(files, subnet, storage);
  for (const ib::Finding& finding : report.findings) require_printable({finding.message});
  const ib::PathRules rules = files.rules(subnet);
  for (const ib::PathQuery& query : rules.sample_queries())
    require(rules.sl_of(query).has_value(), "a sample has a path");
  return !ib::has_error(report.findings);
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
  return {{"opensm_conf", opensm_seeds, run_opensm},
          {"opensm_policy", policy_seeds, run_policy},
          {"fabric_survey", survey_seeds, run_survey}};
}

}  // namespace davit::fuzz
