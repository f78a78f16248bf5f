#include "daemon/api/privacy.h"
#include "daemon/fpga/image_audit.h"
#include "daemon/fpga/operations.h"
#include "daemon/fpga/trials.h"
#include "tests/unit/manager_store.h"

namespace davit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Versions : public ManagerStore {
 protected:
  // Each number of `build` is other bits.
  manager::Catalog::Addition build(const char* id, unsigned build) {
    return {must(FirmwareId::parse(id)), {upload({.design = "vadd", .padding = build})}};
  }
  std::string add_build(const manager::Catalog::Addition& addition) {
    return must(catalog.add(addition)).firmware.id.text();
  }
  manager::Firmware listed(const char* id) {
    return must(find_firmware(must(catalog.list()), must(FirmwareId::parse(id))));
  }
  std::string current() { return listed("vadd").id.version; }
  // A node with two cards that hold this version of vadd.
  void report_node(const char* name, const char* version,
                   fpga::CardState first = fpga::CardState::free) {
    manager::Node node{.name = name};
    for (const int index : {0, 1}) {
      node.cards.push_back({.index = index,
                            .bdf = fmt::format("0000:{}b:00.1", index + 3),
                            .shell = {"davit_sim_base_1"},
                            .state = index == 0 ? first : fpga::CardState::free,
                            .firmware = {*version == '\0' ? "" : "vadd", version}});
    }
    must(registry.take({.node = node, .heartbeat = 1h}));
  }

  manager::Operations operations{*database, registry};
  manager::Trials trials{*database, catalog, registry, clock};
};

TEST_F(Versions, AStagedOneIsCurrentOnlyOncePromotedAndGoingBackWithdrawsIt) {
  add_build(build("vadd", 1));
  auto second = build("vadd", 2);
  second.staged = true;
  EXPECT_EQ(add_build(second), "vadd@2");
  EXPECT_EQ(add_build(second), "vadd@2");
  EXPECT_EQ(current(), "1");
  must(catalog.promote({"vadd", "2"}, "admin"));
  add_build(build("vadd", 3));
  must(catalog.promote({"vadd", "2"}, "admin"));
  EXPECT_TRUE(listed("vadd@3").staged);
  must(catalog.retire({"vadd", "2"}, "admin"));
  EXPECT_EQ(current(), "1");
  must(catalog.retire({"vadd", "1"}, "admin"));
  EXPECT_THAT(error_of(find_firmware(must(catalog.list()), {"vadd"})),
              HasSubstr("no current version"));
  EXPECT_EQ(add_build(build("vadd", 3)), "vadd@3");
  EXPECT_EQ(current(), "3");
}

TEST_F(Versions, ASyncDoesNotBringBackOneThatWasWithdrawn) {
  add_build(build("vadd", 1));
  auto package = build("vadd", 2);
  package.synced = true;
  add_build(package);
  must(catalog.promote({"vadd", "1"}, "admin"));
  EXPECT_FALSE(must(catalog.add(package)).changed);
  must(catalog.retire({"vadd", "2"}, "admin"));
  EXPECT_FALSE(must(catalog.add(package)).changed);
  EXPECT_EQ(current(), "1");
}

TEST_F(Versions, ARemovedOneComesBackOnlyWithTheSameBits) {
  must(catalog.remove(must(FirmwareId::parse(add_build(build("vadd", 1)))), "admin"));
  EXPECT_THAT(error_of(catalog.add(build("vadd@1", 2))), HasSubstr("may never mean other files"));
  auto other_modules = build("vadd@1", 1);
  other_modules.contents.modules = {{"fir"}};
  EXPECT_THAT(error_of(catalog.add(other_modules)), HasSubstr("may never mean other files"));
  EXPECT_EQ(add_build(build("vadd", 2)), "vadd@2");
  EXPECT_EQ(add_build(build("vadd", 1)), "vadd@1");
}

TEST_F(Versions, LimitsOutliveTheLastOneAndNoSyncWidensThem) {
  auto first = build("vadd", 1);
  first.limits = {.groups = {"a", "b"}};
  add_build(first);
  must(catalog.remove({"vadd", "1"}, "admin"));
  auto second = build("vadd", 2);
  add_build(second);
  EXPECT_EQ(listed("vadd").limits.text(), "group a, group b");
  second.synced = true;
  for (const Strings& groups : {Strings{"b", "c"}, {"c"}, {"a", "b"}}) {
    second.limits = {.groups = groups};
    EXPECT_EQ(must(catalog.add(second)).firmware.limits.text(), "group b");
  }
  must(catalog.limit("vadd", {}, "admin"));
  EXPECT_TRUE(listed("vadd").limits.open());
}

TEST_F(Versions, ANewOneGoesToOneIdleCardAndNoFurtherIfItFailsThere) {
  add_build(build("vadd", 1));
  report_node("n1", "1", fpga::CardState::leased);
  report_node("n2", "1");
  add_build(build("vadd", 2));
  const auto on_trial = [&] {
    must(trials.step());
    return join(trials.cards_of("n1"), ",") + "|" + join(trials.cards_of("n2"), ",");
  };
  EXPECT_EQ(on_trial(), "0000:4b:00.1|");
  report_node("n1", "");  // The load has failed, and the agent is testing the card.
  EXPECT_EQ(on_trial(), "0000:4b:00.1|");

  const std::vector<manager::LoadFailure> failures{
      {7, listed("vadd@2").images[0].digest, 1, "no DONE", true}};
  must(trials.take("n1", {}, failures));
  EXPECT_EQ(on_trial(), "|");
  EXPECT_EQ(current(), "1");
  EXPECT_THAT(catalog_problems(listed("vadd@2")), ElementsAre(HasSubstr("(n1:1: no DONE)")));

  must(catalog.promote({"vadd", "2"}, "admin"));
  registry.revise_all();
  must(trials.take("n1", {}, failures));
  EXPECT_EQ(on_trial(), "|0000:3b:00.1");
  must(trials.take("n2", {failures[0].digest}, {}));
  EXPECT_EQ(on_trial(), "|");
  EXPECT_EQ(current(), "2");
}

TEST_F(Versions, OneThatFailsOnACardInDoubtStaysCurrent) {
  add_build(build("vadd", 1));
  add_build(build("vadd", 2));
  must(trials.take("n1", {}, {{.digest = listed("vadd").images[0].digest, .cause = "no DONE"}}));
  EXPECT_EQ(current(), "2");
  EXPECT_THAT(catalog_problems(listed("vadd")), ElementsAre(HasSubstr("goes no further")));
}

TEST_F(Versions, AReprogrammingTriesOneCardFirstAndHoldsIdleCardsBackUntilItHasEndedWell) {
  add_build(build("vadd", 1));
  add_build(build("vadd", 2));
  report_node("n1", "1", fpga::CardState::leased);
  report_node("n2", "1");
  must(operations.reprogram({"n1", "n2"}, listed("vadd"), {1h}));
  const auto carry_out = [&](const char* node) {
    std::vector<fpga::OrderResult> results;
    for (const auto& [bdf, order] : must(operations.orders_for(node)))
      results.push_back({order.id});
    must(operations.take_results(node, results));
    return results.size();
  };
  EXPECT_EQ(carry_out("n2"), 0);
  EXPECT_EQ(carry_out("n1"), 1);
  EXPECT_EQ(carry_out("n2"), 2);
  EXPECT_TRUE(listed("vadd").held_back);
  EXPECT_EQ(carry_out("n1"), 1);
  EXPECT_FALSE(listed("vadd").held_back);
}

TEST_F(Versions, ARollbackLeavesCurrentOneThatWasNotRolledOut) {
  add_build(build("vadd", 1));
  add_build(build("vadd", 2));
  report_node("n1", "");
  const std::int64_t id = must(operations.reprogram({"n1"}, listed("vadd"), {1h})).id;
  must(operations.cancel(id, "admin"));
  EXPECT_EQ(must(operations.plan_reversal(id, must(catalog.list()))).value().restored.version, "1");
  must(database->transact([](manager::Sql& sql) {
    return Result<int>(sql.run("UPDATE firmware SET promoted_at = 0"));
  }));
  EXPECT_FALSE(must(operations.plan_reversal(id, must(catalog.list()))));
}

TEST_F(Versions, ADamagedOrMissingFileIsLostUntilTheRightBytesAreReturned) {
  manager::ImageAudit audit(*database, catalog, registry, clock);
  add_build(build("vadd", 1));
  const std::string digest = listed("vadd").images[0].digest;
  const Path file = catalog.path_of(digest);
  const std::string whole = must(read_file(file));
  const auto give = [&](const std::string& bytes) {
    return audit.take_back(digest, [&](const auto& sink) { return sink(bytes); });
  };
  must(audit.step());
  EXPECT_THAT(error_of(give(whole)), HasSubstr("does not need"));

  // Rot changes neither a file's size nor its time.
  const auto written = std::filesystem::last_write_time(file);
  must(write_in_place(file, std::string(whole.size(), 'x')));
  std::filesystem::last_write_time(file, written);
  EXPECT_EQ(audit.send(digest, [](auto) { return Result<>(); }).error().kind,
            ErrorKind::unavailable);
  EXPECT_THAT(listed("vadd").lost, ElementsAre(digest));
  EXPECT_FALSE(give(whole + "x"));
  must(give(whole));
  EXPECT_THAT(listed("vadd").lost, IsEmpty());

  remove_file(file);
  must(audit.step());
  EXPECT_THAT(catalog_problems(listed("vadd")), ElementsAre(HasSubstr("damaged or missing")));
}

TEST(Privacy, AnAccountCountsOnlyWhereSlurmEnforcesItAndPrivateNodesAreHidden) {
  v1::GetClusterResponse whole;
  whole.add_nodes()->set_name("n1");
  v1::Firmware& firmware = *whole.add_catalog();
  firmware.add_images()->set_digest("secret");
  firmware.mutable_limits()->add_accounts("optics");
  firmware.mutable_limits()->add_groups("radio");
  const auto seen = [&](const manager::Viewer& viewer, const manager::SiteRules::Values& rules) {
    v1::GetClusterResponse cluster = whole;
    redact(cluster, viewer, rules);
    return std::tuple(cluster.catalog(0).access(), cluster.catalog(0).images_size(),
                      cluster.nodes_size());
  };
  EXPECT_EQ(seen({7}, {}), std::tuple(v1::ACCESS_DENIED, 0, 1));
  EXPECT_EQ(seen({7}, {.enforces_accounts = true}), std::tuple(v1::ACCESS_BY_ACCOUNT, 1, 1));
  EXPECT_EQ(seen({7, {"radio"}}, {.private_nodes = true}), std::tuple(v1::ACCESS_GRANTED, 1, 0));
}

}  // namespace
}  // namespace davit::test
