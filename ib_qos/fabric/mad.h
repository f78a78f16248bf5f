// Management datagrams, through libibumad.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "common/result.h"
#include "ib_qos/fabric/local_port.h"
#include "ib_qos/tables.h"

namespace davit::ib {

// The port to leave by at each hop. Directed routes work whatever the forwarding tables say.
using Route = std::vector<std::uint8_t>;
inline constexpr std::size_t kMostHops = 63;

using Attribute = std::array<std::uint8_t, 64>;

// The attribute SLtoVLMappingTable. On a switch, its modifier is the input port << 8 | the output.
LaneMap lane_map_in(const Attribute& data);
Attribute attribute_of(const LaneMap& map);

struct Request {
  enum class Outcome { unanswered, answered, refused };

  const Route* route = nullptr;  // Null for a counter or a path, which is asked of `lid`.
  std::uint16_t attribute = 0;
  std::uint32_t modifier = 0;
  // Once one request of a group has gone unanswered, the rest are not sent.
  std::size_t group = 0;
  bool set = false;
  Attribute data{};  // Replaced by the answer.
  std::uint16_t lid = 0;
  std::uint64_t components = 0;  // Of a query to the subnet administrator: the fields that are set.
  Outcome outcome = Outcome::unanswered;

  bool answered() const { return outcome == Outcome::answered; }
  std::string trouble() const;
};

// ibsim allows a process one of these at a time.
class MadPort {
 public:
  static Result<std::unique_ptr<MadPort>> open(const LocalPort& port, std::uint64_t management_key);
  MadPort(const MadPort&) = delete;
  ~MadPort();

  // Keeps several in flight, and repeats those that are lost. Fails only if this port does.
  // Either all of them have a route, or none.
  Result<> exchange(std::span<Request> requests);

 private:
  MadPort(int handle, std::uint64_t management_key);
  Result<> send(const Request& request, std::uint32_t transaction);
  int handle_for(const Request& request) const {
    return request.route != nullptr ? handle_ : data_handle_;
  }

  int handle_;
  int data_handle_;  // The same, unless another device manages the subnet for the port.
  std::uint64_t management_key_;
  int subnet_agent_ = -1;
  int counter_agent_ = -1;
  int query_agent_ = -1;
  bool lost_one_ = false;
  std::uint32_t last_transaction_ = 0;
  std::vector<std::uint8_t> buffer_;
};

}  // namespace davit::ib
