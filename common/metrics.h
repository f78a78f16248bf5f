// What a daemon tells Prometheus. It is gathered anew for each scrape, so a daemon that nobody
// scrapes does no work for it. Anybody can read it: no label may name a user or a job.
#pragma once

#include <array>
#include <map>
#include <vector>

#include "common/clock.h"

namespace davit {

inline double in_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

struct Histogram {
  static constexpr std::array kBounds{0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 120.};

  std::array<std::uint64_t, kBounds.size()> within{};  // Each includes those before it.
  std::uint64_t count = 0;
  double seconds = 0;

  bool operator==(const Histogram&) const = default;
  void observe(Duration duration) {
    ++count;
    seconds += in_seconds(duration);
    for (std::size_t i = 0; i < kBounds.size(); ++i) {
      if (in_seconds(duration) <= kBounds.at(i)) ++within.at(i);
    }
  }
};

class Metrics {
 public:
  using Labels = std::map<std::string, std::string>;

  struct Family {
    enum class Type { gauge, counter, histogram };
    Type type = Type::gauge;
    std::string help;
    std::vector<std::pair<Labels, double>> samples;
    Histogram histogram;

    void add(double value, Labels labels = {}) { samples.emplace_back(std::move(labels), value); }
    void add_count(std::uint64_t count, Labels labels = {}) {
      add(static_cast<double>(count), std::move(labels));
    }
  };

  // The references last as long as this object.
  Family& gauge(const std::string& name, const char* help) {
    return families_[name] = {Family::Type::gauge, help};
  }
  Family& counter(const std::string& name, const char* help) {
    return families_[name] = {Family::Type::counter, help};
  }
  void histogram(const std::string& name, const char* help, const Histogram& histogram) {
    families_[name] = {Family::Type::histogram, help, {}, histogram};
  }

  const std::map<std::string, Family>& families() const { return families_; }

 private:
  std::map<std::string, Family> families_;
};

}  // namespace davit
