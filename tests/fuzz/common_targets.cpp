#include "cli/framework/selection.h"
#include "common/hostlist.h"
#include "common/json.h"
#include "common/model/launch_files.h"
#include "fpga/jtag/xvc.h"
#include "fpga/pci_address.h"
#include "rpc/identity.h"
#include "rtc/io/stream.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

Strings hostlist_seeds() {
  return {compress_hostlist({"n1", "n2", "n3", "n09", "n10", "login"}), "r[1-2]n[01-03,7], gpu-1",
          "n[1-4]:0,m:1"};
}

bool run_hostlist(const std::string& input) {
  if (accepted(cli::parse_cards({input}))) return true;
  auto hosts = expand_hostlist(input);
  if (!accepted(hosts)) return false;
  Strings again = must(expand_hostlist(compress_hostlist(*hosts)));
  std::ranges::sort(*hosts);
  std::ranges::sort(again);
  require(again == *hosts, "expanding undoes compressing");
  return true;
}

Strings duration_seeds() { return {format_duration(250ms), format_duration(48h), "1.5e1m"}; }

bool run_duration(const std::string& input) {
  const auto duration = parse_duration(input);
  if (!accepted(duration)) return false;
  require(parse_duration(format_duration(*duration)) == *duration, "a duration reads as printed");
  return true;
}

Strings name_seeds() {
  return {FirmwareId{"vadd", "1.2"}.text(),
          rpc::Identity{rpc::Role::admin, "root"}.uri(),
          "0000:3b:00.1",
          "127.0.0.1:2542",
          "udp:[::1]:7000",
          "ring:../camera"};
}

bool run_name(const std::string& input) {
  const auto firmware = FirmwareId::parse(input);
  if (firmware) require(firmware->text() == input, "a firmware has one spelling");
  const auto card = fpga::PciAddress::parse(input);
  if (card) require(fpga::PciAddress::parse(card->text()) == *card, "an address reads as printed");
  const auto identity = rpc::Identity::from_uri(input);
  if (identity) require(check_name("name", identity->name).has_value(), "an identity is a name");
  const bool cable = accepted(fpga::XvcAddress::parse(input));
  const bool endpoint = accepted(rtc::Endpoint::parse(input, "/loop"));
  return accepted(firmware) || accepted(card) || identity || cable || endpoint;
}

Strings text_seeds() { return {"Lüfter ✓ 𝄞", percent_encoded("/a b;c,d%\n")}; }

bool run_text(const std::string& input) {
  const std::string shown = printable(input);
  require_printable({shown, percent_encoded(input)});
  require(Json(shown).dump().size() >= shown.size(), "JSON takes what is printable");
  require(percent_decoded(percent_encoded(input)) == input, "decoding undoes encoding");
  require(percent_decoded(input).size() <= input.size(), "decoding adds nothing");
  require_printable({did_you_mean(input, {"Lüfter", "vadd"})});
  return shown == input;
}

Strings json_seeds() {
  return {to_text({{"a", {1, -2.5, nullptr, "[\"\\{"}}, {"b", {{"c", {{"d", true}}}}}}),
          "\xEF\xBB\xBF{\"a\": [[[[[[[[[[[[[[[]]]]]]]]]]]]]]]}\r\n"};
}

int depth_of(const Json& json) {
  if (!json.is_structured()) return 0;
  int deepest = 0;
  for (const Json& inner : json) deepest = std::max(deepest, depth_of(inner));
  return deepest + 1;
}

bool run_json(const std::string& input) {
  const auto json = parse_json_object(input);
  if (!accepted(json)) return false;
  require(depth_of(*json) <= 16, "nesting is bounded");
  require(parse_json_object(to_text(*json)).has_value(), "what was read can be read again");
  return true;
}

Strings launch_seeds() {
  const RunDir run_dir(put("run/node.json", "").parent_path());
  must(run_dir.write_node({{{"0000:3b:00.1", {{"/dev/dri/renderD128", 226, 128}}}}, 60000}));
  must(run_dir.write_job(JobId{1}, {"", {"0000:3b:00.1"}, {"vadd", "1"}, "/image", 1, "latency"}));
  return {must(read_file(run_dir.path() / "node.json")),
          must(read_file(run_dir.path() / "jobs/1.json"))};
}

bool run_launch(const std::string& input) {
  const RunDir run_dir(put("run/node.json", input).parent_path());
  put("run/jobs/1.json", input);
  require(run_dir.hook_budget(1min) <= 1min, "a hook takes no longer than it wished");
  const bool node = accepted(run_dir.read_node());
  return accepted(run_dir.read_job(JobId{1})) || node;
}

}  // namespace

Targets common_targets() {
  return {{"hostlist", hostlist_seeds, run_hostlist},
          {"duration", duration_seeds, run_duration},
          {"name", name_seeds, run_name},
          {"text", text_seeds, run_text},
          {"json", json_seeds, run_json},
          {"launch_file", launch_seeds, run_launch}};
}

}  // namespace davit::fuzz
