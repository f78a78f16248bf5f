#pragma once

#include <optional>

#include "ib_qos/fabric_call.h"
#include "ib_qos/site/path_rules.h"
#include "sim/ib_qos/simulated_fabric.h"
#include "tests/support/scratch.h"

namespace davit::test {

// A process that ends with this object, or with the test.
class Background {
 public:
  Background(const Strings& arguments, const Path& log);
  Background(const Background&) = delete;
  ~Background();
  void signal(int number) const;

 private:
  pid_t pid_;
};

// ibsim with a real opensm on its first adapter, and davit-fabric there too.
class PrivateFabric {
 public:
  explicit PrivateFabric(std::string_view opensm_text,
                         std::string_view topology = sim::fat_tree(4, 2, 2),
                         std::string host = "n1");

  const sim::SimulatedFabric& sim() const { return sim_; }
  ib::FabricProgram& program() { return program_; }
  Path ibsim_log() const { return scratch_ / "ibsim.out"; }
  std::string conf() const { return must(read_file(sim_.opensm_conf())); }

  // Both return after a sweep.
  void start_opensm(const Strings& options = {});
  void load(std::string_view opensm_text);
  void stop_opensm();
  void signal_opensm(int number) const { opensm_->signal(number); }
  void tell(std::string_view line) const { must(sim_.tell(line)); }

  template <class T>
  Result<T> call(std::string_view verb, const ib::FabricOrder& order = {}) const {
    return decode<T>(TRY(program_.call(verb, order, now() + 5min)));
  }
  ib::Survey survey() const { return must(call<ib::Survey>(ib::fabric_verb::kSurvey)); }
  // What smpquery prints on the first adapter, with runs of blanks squeezed.
  std::string smpquery(const Strings& arguments) const;
  // As ibnetdiscover lists them.
  ib::Subnet subnet() const;
  // The SL that saquery gets for the path, if it gets one.
  std::optional<int> saquery(const ib::PathQuery& query) const;

 private:
  void await_sweep_after(int sweeps) const;
  std::string run_tool(const Strings& arguments) const;

  Scratch scratch_;
  sim::SimulatedFabric sim_;
  std::string host_;
  ib::FabricProgram program_;
  std::optional<Background> ibsim_;
  std::optional<Background> opensm_;
};

// The two configurations of the RECIPE report (deliverable D4.4, sections 2.2 and 2.3).
std::string paper_plain_tables();
std::string paper_tuned_tables();

}  // namespace davit::test
