#pragma once

#include "common/log.h"
#include "common/metrics.h"
#include "common/periodic_thread.h"

namespace davit::rpc {

// Serves /metrics over plain HTTP. A port that is taken is logged and tried again, since any user
// could take it, and that must not keep a daemon from starting.
class MetricsServer {
 public:
  struct Options {
    std::string address;  // Empty to do nothing at all.
    std::string program;
    Metrics::Labels labels;  // For every sample.
    std::function<void(Metrics&)> measure;
  };

  explicit MetricsServer(Options options);
  ~MetricsServer();

 private:
  struct Serving;
  Result<> listen();

  const Options options_;
  std::unique_ptr<Serving> serving_;
  log::Outage outage_{"serving metrics"};
  PeriodicThread binder_;
};

}  // namespace davit::rpc
