// The experiment of the RECIPE report: each class alone, then the first two together, and so on.
#include "cli/framework/client.h"
#include "cli/ib_qos/commands.h"
#include "cli/ib_qos/printing.h"
#include "common/os/layout.h"
#include "common/os/subprocess.h"
#include "davit/v1/qos.grpc.pb.h"
#include "rpc/qos_wire.h"

namespace davit::cli {
namespace {

// One flow in one scenario, as davit-qos-probe prints it.
struct ProbeRow {
  std::vector<std::size_t> flows;  // All that ran together.
  std::size_t flow = 0;
  double megabytes = 0;  // Each second.
  double latency_us = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeRow, flows, flow, megabytes, latency_us)

struct ProbeRun {
  std::string transport;
  std::vector<ProbeRow> rows;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ProbeRun, transport, rows)

// The classes that were named, in that order, and the tables to predict from.
Result<ib::ClassList> choose_flows(const Arguments& arguments, const QosArguments& qos) {
  ib::ClassList class_list;
  if (qos.file.empty()) {
    v1::ListClassesRequest request;
    request.set_with_adapter(true);
    rpc::read_field(TRY(call_manager(arguments, &v1::QosService::Stub::ListClasses, request)),
                    class_list);
  } else {
    const ib::Explanation read = ib::explain_opensm_conf(TRY(read_file(qos.file)), {});
    class_list.adapter = {.shape = read.shape, .tables = read.programmed[ib::PortKind::adapter]};
  }
  ib::Classes chosen;
  for (const std::string& name : qos.names) {
    const int sl = parse_integer<int>(name).value_or(-1);
    const auto found = std::ranges::find_if(
        class_list.classes, [&](const auto& one) { return one.name == name || one.sl == sl; });
    if (found == class_list.classes.end() && (sl < 0 || sl >= ib::kServiceLevels)) {
      return fail(ErrorKind::invalid, R"("{}" is neither a class nor an SL from 0 to 15)", name);
    }
    chosen.push_back(found == class_list.classes.end() ? ib::ServiceClass{name, sl} : *found);
  }
  if (!chosen.empty()) class_list.classes = chosen;
  if (class_list.classes.empty() || class_list.classes.size() > ib::kServiceLevels) {
    return fail(ErrorKind::invalid, "name 1 to 16 classes or SLs, as in: davit qos probe 0 1 2");
  }
  return class_list;
}

Result<ProbeRun> run_probe(const ib::Classes& flows, Duration time) {
  const Path program = Layout::of_this_program().private_file("davit-qos-probe");
  if (!path_exists(program))
    return fail("{} is missing; it is built where MPI is", program.native());
  // Other MPIs ignore these. They pair each sender with a receiver on the next node.
  Command command{
      {"mpiexec", "-n", std::to_string(2 * flows.size()), program, std::to_string(time.count())},
      {"OMPI_MCA_rmaps_base_mapping_policy=node", "OMPI_MCA_rmaps_base_oversubscribe=1",
       "PRTE_MCA_rmaps_default_mapping_policy=node:oversubscribe", "OMPI_ALLOW_RUN_AS_ROOT=1",
       "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"}};
  for (const ib::ServiceClass& flow : flows) command.arguments.push_back(std::to_string(flow.sl));
  const auto phases = static_cast<int>((flows.size() + 2) * (flows.size() + 2));
  const std::string output = TRY(output_of(command, now() + 2min + phases * time));
  // MPI libraries print their own remarks.
  for (const std::string& line : split(output, "\n")) {
    if (line.starts_with(R"({"transport")")) return decode<ProbeRun>(TRY(parse_json_object(line)));
  }
  return fail("davit-qos-probe printed no result: {}", output.substr(0, 500));
}

// As in the report, a flow's demand is what it gets alone, and the link's rate is fitted: it is
// the most that any scenario moved.
class ProbeModel {
 public:
  ProbeModel(const ib::ClassList& class_list, const ProbeRun& run)
      : flows_(class_list.classes), port_(*class_list.adapter), demand_(flows_.size()) {
    std::map<std::vector<std::size_t>, double> totals;
    for (const ProbeRow& row : run.rows) {
      if (row.flows.size() == 1) demand_.at(row.flow) = row.megabytes;
      link_ = std::max(link_, totals[row.flows] += row.megabytes);
    }
  }

  double link() const { return link_; }

  // Flows on one lane divide it as their demands.
  double megabytes(const ProbeRow& row) const {
    ib::PerLane offered{};
    for (const std::size_t flow : row.flows) {
      if (lane_of(flow) != ib::kDropLane) offered.at(lane_of(flow)) += demand_.at(flow);
    }
    const int lane = lane_of(row.flow);
    if (lane == ib::kDropLane || offered.at(lane) == 0) return 0;
    const double given = ib::throughput(port_.tables, port_.shape, offered, link_).at(lane);
    return given * demand_.at(row.flow) / offered.at(lane);
  }

  std::optional<double> worst_wait_us(const ProbeRow& row) const {
    ib::LaneSet busy;
    for (const std::size_t flow : row.flows) {
      if (lane_of(flow) != ib::kDropLane) busy.set(lane_of(flow));
    }
    const auto packets = ib::worst_wait_packets(port_.tables, port_.shape, busy, lane_of(row.flow));
    if (!packets || link_ == 0) return std::nullopt;
    return *packets * ib::packet_bytes(port_.shape) / link_;
  }

 private:
  int lane_of(std::size_t flow) const { return port_.tables.sl2vl.at(flows_.at(flow).sl); }

  ib::Classes flows_;
  ib::PortContent port_;
  std::vector<double> demand_;
  double link_ = 0;
};

}  // namespace

Result<> probe_classes(const Arguments& arguments, const QosArguments& qos) {
  const ib::ClassList class_list = TRY(choose_flows(arguments, qos));
  for (const ib::ServiceClass& flow : class_list.classes) {
    const char* own_level = std::getenv("DAVIT_IB_SL");
    if (flow.enforce && (own_level == nullptr || own_level != std::to_string(flow.sl))) {
      return fail(ErrorKind::invalid,
                  R"(class "{0}" is enforced, so its flow would never end; leave it out, or )"
                  "probe in a job with --ib-sl={0}",
                  flow.name);
    }
    if (class_list.adapter &&
        ib::is_starved(class_list.adapter->tables, class_list.adapter->shape, flow.sl)) {
      return fail(ErrorKind::invalid, "SL {} is starved, so its flow would never end", flow.sl);
    }
  }
  const ProbeRun run = TRY(run_probe(class_list.classes, TRY(parse_duration(qos.time))));
  const auto model = class_list.adapter ? std::optional(ProbeModel(class_list, run)) : std::nullopt;

  Table table({"RUNNING", "CLASS", "SL", "MB/S", "MODEL_MB/S", "LATENCY", "MODEL_WAIT"});
  Json rows;
  for (const ProbeRow& row : run.rows) {
    Strings running;
    for (const std::size_t flow : row.flows) running.push_back(class_list.classes.at(flow).name);
    const ib::ServiceClass& flow = class_list.classes.at(row.flow);
    const double rate = model ? model->megabytes(row) : 0;
    const auto wait = model ? model->worst_wait_us(row) : std::nullopt;
    rows.push_back({{"running", running},
                    {"class", flow.name},
                    {"sl", flow.sl},
                    {"mb_per_s", row.megabytes},
                    {"latency_us", row.latency_us},
                    {"model_mb_per_s", model ? Json(rate) : Json()},
                    {"model_wait_us", wait}});
    table.add({join(running, "+"), flow.name, std::to_string(flow.sl),
               fmt::format("{:.0f}", row.megabytes), model ? fmt::format("{:.0f}", rate) : "-",
               fmt::format("{:.2f}us", row.latency_us),
               model ? wait_text({.worst_wait_us = wait}) : "-"});
  }
  const bool effective = run.transport == "InfiniBand";
  if (arguments.json) {
    print_json({{"transport", run.transport},
                {"classes_apply", effective},
                {"rows", rows},
                {"link_mb_per_s", model ? Json(model->link()) : Json()}});
    return {};
  }
  table.print(arguments);
  if (model) fmt::print("\nThe model's link rate is fitted: {:.0f} MB/s.\n", model->link());
  if (!effective) {
    fmt::print(
        "This ran over {}, where classes have no effect. On nodes with InfiniBand, run it "
        "under: salloc -N2 --ntasks-per-node={}\n",
        run.transport, class_list.classes.size());
  }
  return {};
}

}  // namespace davit::cli
