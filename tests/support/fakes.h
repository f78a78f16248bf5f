// Stand-ins for the clock, a card's driver and the batch system, for tests of one class's
// decisions. All are thread-safe.
#pragma once

#include <atomic>
#include <future>

#include "batch/batch_system.h"
#include "common/periodic_thread.h"
#include "fpga/driver.h"
#include "fpga/formats/image_info.h"

namespace davit::test {

// It runs like the real one, and can skip ahead.
class SkippingClock final : public Clock {
 public:
  Instant now() const override { return davit::now() + skipped_.load(); }
  WallTime wall_now() const override { return davit::wall_now() + skipped_.load() + error_.load(); }
  void skip(Duration time) { skipped_ = skipped_.load() + time; }
  // Of the wall clock alone.
  void set_error(Duration error) { error_ = error; }

 private:
  std::atomic<Duration> skipped_;
  std::atomic<Duration> error_;
};

// Holds up whoever passes, while it is closed.
class Gate {
 public:
  void close() {
    promise_.emplace();
    opened_.set(promise_->get_future().share());
  }
  void open() {
    if (promise_) promise_->set_value();
    promise_.reset();
  }
  void pass() const {
    if (const auto opened = opened_.get(); opened.valid()) opened.wait();
  }

 private:
  std::optional<std::promise<void>> promise_;
  Shared<std::shared_future<void>> opened_;
};

class FakeDriver final : public fpga::Driver {
 public:
  struct Card {
    Gate reading;
    Shared<std::string> trouble;
    Shared<std::string> refused_kernel;
    Shared<std::string> uuid;
    Shared<Strings> log;  // Each load's kernel, and "wipe".
  };
  std::array<Card, 2> cards;

  static fpga::PciAddress address(int index) {
    return fpga::PciAddress::parse(fmt::format("0{}:00.1", index + 1)).value();
  }

  std::vector<fpga::PciAddress> discover() override { return {address(0), address(1)}; }
  Result<fpga::Reading> read(const fpga::PciAddress& at) override {
    const Card& card = find(at);
    card.reading.pass();
    return fpga::Reading{.shell = {"davit_sim_base_1"},
                         .devices = {{at.text(), 4095, at == address(0) ? 0U : 1U}},
                         .uuid = card.uuid.get(),
                         .trouble = card.trouble.get()};
  }
  Result<> load(const fpga::PciAddress& at, const Path& image, fpga::Wipe wipe,
                Instant /*deadline*/) override {
    const fpga::ImageInfo info = TRY(fpga::read_image(image));
    Card& card = find(at);
    if (info.kernels.at(0) == card.refused_kernel.get()) return fail("the card refuses it");
    card.uuid.set(info.uuid);
    Strings log = card.log.get();
    log.push_back(info.kernels.at(0));
    if (wipe == fpga::Wipe::yes) log.emplace_back("wipe");
    card.log.set(log);
    return {};
  }
  Result<> reset(const fpga::PciAddress& at, Instant /*deadline*/) override {
    find(at).uuid.set("");
    return {};
  }

 private:
  Card& find(const fpga::PciAddress& at) { return cards.at(at == address(0) ? 0 : 1); }
};

// It shows what the test puts in, and only logs what it is told.
class FakeBatch final : public batch::BatchSystem {
 public:
  Shared<std::vector<batch::Job>> queue;
  Shared<std::vector<batch::Node>> shown_nodes;
  std::atomic<bool> down = false;
  std::atomic<WallTime> started_at;

  // Since the last time.
  Strings take_log() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(log_, {});
  }

  Result<batch::Job> job(JobId id, const std::string& /*node*/) override {
    for (const batch::Job& one : TRY(jobs())) {
      if (one.id == id) return one;
    }
    return fail(ErrorKind::not_found, "no such job");
  }
  Result<std::vector<batch::Job>> jobs() override {
    return answer().map([&] { return queue.get(); });
  }
  Result<> requeue(JobId id) override { return note(fmt::format("requeue {}", number(id))); }
  Result<> abort(const batch::Job& job, const std::string& /*cause*/) override {
    return note(fmt::format("abort {}", number(job.id)));
  }
  Result<> release(JobId id) override { return note(fmt::format("release {}", number(id))); }
  Result<batch::Node> node(const std::string& name) override {
    for (const batch::Node& one : TRY(nodes())) {
      if (one.name == name) return one;
    }
    return fail(ErrorKind::not_found, "no such node");
  }
  Result<std::vector<batch::Node>> nodes() override {
    return answer().map([&] { return shown_nodes.get(); });
  }
  Result<batch::Offer> publish(const std::string& /*node*/, const batch::Offer& offer) override {
    return offer;
  }
  Result<> publish_features(const Strings& names, const batch::Node& /*one_of_them*/,
                            const batch::Offer& offer) override {
    std::vector<batch::Node> all = shown_nodes.get();
    for (batch::Node& one : all) {
      if (contains(names, one.name)) one.offer = {offer.features, one.offer.cards, offer.possible};
    }
    shown_nodes.set(all);
    return note(fmt::format("features of {}", names.size()));
  }
  Result<> drain(const std::string& node, const std::string& reason) override {
    return note(fmt::format("drain {}: {}", node, reason));
  }
  Result<> undrain(const std::string& node) override { return note("undrain " + node); }
  Result<batch::Controller> controller() override { return batch::Controller{started_at}; }

 private:
  Result<> answer() const {
    return down ? fail(ErrorKind::unavailable, "the controller is down") : Result<>();
  }
  Result<> note(std::string line) {
    const std::scoped_lock lock(mutex_);
    return answer().map([&] { log_.push_back(std::move(line)); });
  }

  std::mutex mutex_;
  Strings log_;
};

}  // namespace davit::test
