#include "rpc/metrics_server.h"

#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>

#include "common/layout.h"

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
    const std::scoped_lock lock(mutex_);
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
  mutable std::mutex mutex_;
  mutable std::vector<prometheus::MetricFamily> families_;
  mutable Instant stale_at_;
};

}  // namespace

void read_metrics_address(ConfigTable& root, int default_port, std::string& address) {
  ConfigTable table = root.table("metrics");
  std::string given;
  table.read("listen", given);
  if (given.empty()) return;
  const auto colon = given.ends_with(']') ? std::string::npos : given.rfind(':');
  const std::string host = given.substr(0, colon);
  const auto port = colon == std::string::npos
                        ? std::optional<std::uint16_t>(default_port)
                        : parse_integer<std::uint16_t>(given.substr(colon + 1));
  // The web server has a syntax of its own, which must not show through.
  const bool bracketed = host.size() > 2 && host.starts_with('[') && host.ends_with(']');
  const bool plain =
      std::ranges::all_of(bracketed ? host.substr(1, host.size() - 2) : host, [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '.' ||
               letter == (bracketed ? ':' : '-');
      });
  const bool is_number = parse_integer<std::uint64_t>(host).has_value();
  if (host.empty() || !plain || is_number || !port || *port == 0) {
    table.check("listen",
                fail(R"(expected HOST or HOST:PORT, such as "127.0.0.1:{}")", default_port));
    return;
  }
  address = fmt::format("{}:{}", host, *port);
}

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
