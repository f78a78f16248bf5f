#include "ib_qos/fabric/mad.h"

#include <endian.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <infiniband/umad_types.h>

#include <algorithm>
#include <map>
#include <set>

namespace davit::ib {
namespace {

// The management lane has no flow control, so switches drop what they cannot hold. The first loss
// is taken for a sign of that.
constexpr std::size_t kMostInFlight = 32;
constexpr std::size_t kMostInFlightAfterALoss = 8;
constexpr int kAttempts = 5;
constexpr int kAnswerTimeoutMs = 200;
constexpr int kQueryTimeoutMs = 2000;  // opensm answers slowly during a sweep.
// The kernel reports each lost request, so this much silence means that the port itself is stuck.
constexpr int kSilenceMs = 20000;
constexpr std::uint16_t kPermissiveLid = 0xffff;

Failure umad_failure(int result, std::string_view what) {
  errno = result < -1 ? -result : errno;
  return fail_errno("{}", what);
}

Result<int> open_handle(const DevicePort& port) {
  const int handle = umad_open_port(port.device.c_str(), port.number);
  if (handle >= 0) return handle;
  return umad_failure(
      handle, fmt::format("cannot open {}, which takes root and module ib_umad", port.text()));
}

// A counter's datagram has its header and data where one of subnet management has.
std::uint8_t* data_in(void* mad, const Request& request) {
  return request.components != 0 ? static_cast<umad_sa_packet*>(mad)->data
                                 : static_cast<umad_smp*>(mad)->data;
}

}  // namespace

LaneMap lane_map_in(const Attribute& data) {
  LaneMap map{};
  for (std::size_t sl = 0; sl < map.size(); ++sl) {
    map.at(sl) = data.at(sl / 2) >> (sl % 2 == 0 ? 4 : 0) & 0xf;
  }
  return map;
}

Attribute attribute_of(const LaneMap& map) {
  Attribute data{};
  for (std::size_t i = 0; i < map.size() / 2; ++i) {
    data.at(i) = static_cast<std::uint8_t>(map.at(2 * i) << 4 | map.at(2 * i + 1));
  }
  return data;
}

std::string Request::trouble() const {
  const char* name = attribute == UMAD_SM_ATTR_NODE_INFO      ? "NodeInfo"
                     : attribute == UMAD_SM_ATTR_NODE_DESC    ? "NodeDescription"
                     : attribute == UMAD_SM_ATTR_SWITCH_INFO  ? "SwitchInfo"
                     : attribute == UMAD_SM_ATTR_PORT_INFO    ? "PortInfo"
                     : attribute == UMAD_SM_ATTR_SLVL_TABLE   ? "the SL2VL table"
                     : attribute == UMAD_SM_ATTR_VL_ARB_TABLE ? "the arbitration table"
                                                              : "a counter";
  return fmt::format("{} {} {}", outcome == Outcome::refused ? "refused" : "no answer to",
                     set ? "a write of" : "a read of", name);
}

MadPort::MadPort(int handle, std::uint64_t management_key)
    : handle_(handle),
      data_handle_(handle),
      management_key_(management_key),
      buffer_(umad_size() + sizeof(umad_smp)) {}

MadPort::~MadPort() {
  if (data_handle_ != handle_) umad_close_port(data_handle_);
  umad_close_port(handle_);
}

Result<std::unique_ptr<MadPort>> MadPort::open(const LocalPort& port,
                                               std::uint64_t management_key) {
  const int handle = TRY(open_handle(port.smi.value_or(port.data)));
  std::unique_ptr<MadPort> opened(new MadPort(handle, management_key));
  if (port.smi) opened->data_handle_ = TRY(open_handle(port.data));
  opened->subnet_agent_ = umad_register(handle, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr);
  opened->counter_agent_ = umad_register(opened->data_handle_, UMAD_CLASS_PERF_MGMT, 1, 0, nullptr);
  opened->query_agent_ =
      umad_register(opened->data_handle_, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, 0, nullptr);
  if (opened->subnet_agent_ < 0) {
    return umad_failure(opened->subnet_agent_, "cannot manage the subnet from " + port.text());
  }
  return opened;
}

Result<> MadPort::send(const Request& request, std::uint32_t transaction) {
  std::ranges::fill(buffer_, 0);
  auto& mad = *static_cast<umad_smp*>(umad_get_mad(buffer_.data()));
  mad.base_version = UMAD_BASE_VERSION;
  mad.class_version = 1;
  mad.method = request.set ? UMAD_METHOD_SET : UMAD_METHOD_GET;
  mad.tid = htobe64(transaction);
  mad.attr_id = htobe16(request.attribute);
  mad.attr_mod = htobe32(request.modifier);
  std::ranges::copy(request.data, data_in(&mad, request));
  const bool is_query = request.components != 0;
  if (request.route != nullptr) {
    mad.mgmt_class = UMAD_CLASS_SUBN_DIRECTED_ROUTE;
    mad.mkey = htobe64(management_key_);
    mad.dr_slid = mad.dr_dlid = kPermissiveLid;
    mad.hop_cnt = static_cast<std::uint8_t>(request.route->size());
    std::ranges::copy(*request.route, mad.initial_path + 1);
    umad_set_addr(buffer_.data(), kPermissiveLid, 0, 0, 0);
  } else {
    mad.mgmt_class = is_query ? UMAD_CLASS_SUBN_ADM : UMAD_CLASS_PERF_MGMT;
    umad_set_addr(buffer_.data(), request.lid, 1, 0, static_cast<int>(UMAD_QKEY));
  }
  if (is_query) {
    mad.class_version = UMAD_SA_CLASS_VERSION;
    static_cast<umad_sa_packet*>(umad_get_mad(buffer_.data()))->comp_mask =
        htobe64(request.components);
  }
  const int agent = request.route != nullptr ? subnet_agent_
                    : is_query               ? query_agent_
                                             : counter_agent_;
  const int result = umad_send(handle_for(request), agent, buffer_.data(), sizeof(mad),
                               is_query ? kQueryTimeoutMs : kAnswerTimeoutMs, 0);
  if (result < 0) return umad_failure(result, "cannot send a management datagram");
  return {};
}

Result<> MadPort::exchange(std::span<Request> requests) {
  struct Flight {
    Request* request;
    int attempt;
  };
  std::map<std::uint32_t, Flight> in_flight;
  std::set<std::size_t> silent_groups;
  const auto launch = [&](Flight flight) -> Result<> {
    if (silent_groups.contains(flight.request->group)) return {};
    in_flight[++last_transaction_] = flight;
    return send(*flight.request, last_transaction_);
  };

  for (auto next = requests.begin(); next != requests.end() || !in_flight.empty();) {
    // Sent in bursts, which wake the other side less often than one for each answer would.
    const std::size_t window = lost_one_ ? kMostInFlightAfterALoss : kMostInFlight;
    if (next != requests.end() && in_flight.size() <= window / 2) {
      while (next != requests.end() && in_flight.size() < window) TRY(launch({&*next++, 1}));
      continue;
    }
    int length = sizeof(umad_smp);
    const int result = umad_recv(handle_for(requests.front()), buffer_.data(), &length, kSilenceMs);
    if (result < 0) return umad_failure(result, "this host's port does not answer");
    auto& mad = *static_cast<umad_smp*>(umad_get_mad(buffer_.data()));
    // The kernel keeps the upper half of the transaction id for itself.
    const auto landed = in_flight.extract(static_cast<std::uint32_t>(be64toh(mad.tid)));
    if (landed.empty()) continue;

    const auto [request, attempt] = landed.mapped();
    const int status = be16toh(mad.status) & ~UMAD_SMP_DIRECTION;
    if (umad_status(buffer_.data()) == 0 && (status & UMAD_STATUS_BUSY) == 0) {
      request->outcome = status == 0 ? Request::Outcome::answered : Request::Outcome::refused;
      std::copy_n(data_in(&mad, *request), request->data.size(), request->data.begin());
    } else if (attempt < kAttempts) {
      lost_one_ = true;
      TRY(launch({request, attempt + 1}));
    } else {
      silent_groups.insert(request->group);
    }
  }
  return {};
}

}  // namespace davit::ib
