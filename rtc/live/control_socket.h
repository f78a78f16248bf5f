// The ways by which requests reach a running loop.
#pragma once

#include "common/ipc/local_socket.h"
#include "common/model/launch_files.h"
#include "common/periodic_thread.h"

namespace davit::rtc {

using RequestHandler = std::function<Result<Json>(const Json&)>;

class ControlSocket {
 public:
  // In a Slurm job on a node with an agent, requests come through that agent, and across its
  // restarts. Anywhere else they come through a socket that only this user can reach, which also
  // keeps out a second loop of that name.
  static Result<std::unique_ptr<ControlSocket>> claim(const std::string& name);
  virtual ~ControlSocket() = default;

  virtual void open(RequestHandler handler) = 0;
  // Returns once no request is under way.
  virtual void shut(const Result<>& outcome) = 0;
};

// This user's loops on this host that no agent watches, by name.
Strings local_loops();
Result<Json> ask_local_loop(const std::string& name, const Json& request);

}  // namespace davit::rtc
