#pragma once

#include "tests/support/cluster_test.h"

namespace davit::test {

inline const std::string kFirstUser = "user1";
inline const std::string kSecondUser = "user2";
inline const std::string kVadd = "davit-example-vadd";
inline const auto kSumsAreRight = HasSubstr("4096 of 4096 sums are right");

// Each test has a guest of its own, whose one node is n1.
class Guest : public ClusterTest {
 protected:
  // `boards` has one for each card, as in "u200,u250".
  void up(const std::string& boards);
  // Also checks that the node is not drained, and that no card was ever called faulty unless
  // `expects_a_faulty_card` was set.
  void TearDown() override;

  using ClusterTest::sh;
  Finished sh(const std::string& command, const std::string& user) const override;
  void write(const std::string& name, const std::string& content) const override;
  std::optional<std::string> read(const std::string& name) const override;
  void await(const std::string& what, const std::function<bool()>& condition) const override;

  // Switches the guest off and on again, and waits until it can run jobs.
  void power_cycle() const;
  // Adds a line to the table [cards] of agent.toml.
  void configure_cards(const std::string& line) const;

  static std::string bdf(int card) { return fmt::format("0000:{:02x}:00.1", card + 1); }
  // The lines of the emulated card's own log that start with `word`.
  Strings card_log(int card, const std::string& word) const;
  void set_card_file(int card, const std::string& name, const std::string& content) const;

  bool expects_a_faulty_card = false;

 private:
  Result<Finished> control(const std::string& verb, const Strings& arguments = {}) const;

  Scratch folder_;
};

}  // namespace davit::test
