#include "rpc/metrics_server.h"

#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "common/mutex.h"
#include "common/os/layout.h"
#include "common/text.h"

namespace davit::rpc {
namespace {

constexpr Duration kBindPause = 2s;
// Anybody can scrape, and should not be able to keep a daemon's locks busy that way.
constexpr Duration kScrapeFreshness = 1s;

prometheus::ClientMetric labelled(Metrics::Labels labels, const Metrics::Labels& common) {
  labels.insert(common.begin(), common.end());
  prometheus::ClientMetric metric;
  for (const auto& [name, value] : labels) metric.label.push_back({name, printable(value)});
  return metric;
}

prometheus::MetricFamily to_prometheus(const std::string& name, const Metrics::Family& family,
                                       const Metrics::Labels& common) {
  using Type = Metrics::Family::Type;
  prometheus::MetricFamily out{
      name, family.help,
      family.type == Type::gauge ? prometheus::MetricType::Gauge : prometheus::MetricType::Counter};
  for (const auto& [labels, value] : family.samples) {
    prometheus::ClientMetric& metric = out.metric.emplace_back(labelled(labels, common));
    metric.gauge.value = metric.counter.value = value;
  }
  if (family.type != Type::histogram) return out;
  out.type = prometheus::MetricType::Histogram;
  auto& histogram = out.metric.emplace_back(labelled({}, common)).histogram;
  histogram.sample_count = family.histogram.count;
  histogram.sample_sum = family.histogram.seconds;
  for (std::size_t i = 0; i < Histogram::kBounds.size(); ++i) {
    histogram.bucket.push_back({family.histogram.within.at(i), Histogram::kBounds.at(i)});
  }
  return out;
}

class Scraper final : public prometheus::Collectable {
 public:
  explicit Scraper(const MetricsServer::Options& options) : options_(options) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const MutexLock lock(mutex_);
    if (now() < stale_at_) return families_;
    Metrics metrics;
    metrics.gauge("davit_build_info", "Always 1")
        .add(1, {{"program", options_.program}, {"version", std::string(version())}});
    options_.measure(metrics);
    families_.clear();
    for (const auto& [name, family] : metrics.families()) {
      families_.push_back(to_prometheus(name, family, options_.labels));
    }
    stale_at_ = now() + kScrapeFreshness;
    return families_;
  }

 private:
  const MetricsServer::Options& options_;
  mutable Mutex mutex_;
  mutable std::vector<prometheus::MetricFamily> families_ DAVIT_GUARDED_BY(mutex_);
  mutable Instant stale_at_ DAVIT_GUARDED_BY(mutex_);
};

}  // namespace

struct MetricsServer::Serving {
  explicit Serving(const Options& options)
      : scraper(std::make_shared<Scraper>(options)),
        exposer(Strings{"listening_ports", ports_of(options.address), "num_threads", "4",
                        "request_timeout_ms", "5000"}) {
    exposer.RegisterCollectable(scraper);
  }

  // To civetweb "[::]" means IPv6 alone, and "+PORT" both families.
  static std::string ports_of(const std::string& address) {
    constexpr std::string_view kAny = "[::]:";
    return address.starts_with(kAny) ? "+" + address.substr(kAny.size()) : address;
  }

  std::shared_ptr<prometheus::Collectable> scraper;
  prometheus::Exposer exposer;
};

MetricsServer::MetricsServer(Options options) : options_(std::move(options)) {
  if (options_.address.empty() || outage_.observe(listen())) return;
  binder_.start([this] { return serving_ || outage_.observe(listen()) ? 24h : kBindPause; });
}

MetricsServer::~MetricsServer() = default;

Result<> MetricsServer::listen() try {
  serving_ = std::make_unique<Serving>(options_);
  log::info("serving metrics on http://{}/metrics", options_.address);
  return {};
} catch (const std::runtime_error&) {
  return fail("cannot listen on {}; is that this host's address, and is the port free?",
              options_.address);
}

}  // namespace davit::rpc
