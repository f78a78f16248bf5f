// Davit's rules in the policy of a real opensm.
#include <gmock/gmock.h>

#include "tests/unit/ib_qos/private_fabric.h"

namespace davit::test {
namespace {

class StorageRules : public testing::Test {
 protected:
  Result<ib::ApplyReport> apply() const {
    return fabric.call<ib::ApplyReport>(ib::fabric_verb::kApply, order);
  }
  ib::ManagerState state() const {
    return must(fabric.call<ib::ManagerState>(ib::fabric_verb::kState, order));
  }
  std::optional<int> sl_of(std::optional<std::uint64_t> service_id,
                           std::uint16_t pkey = ib::kDefaultPkey) const {
    return fabric.saquery({subnet[1], subnet[2], service_id, {}, pkey});
  }

  PrivateFabric fabric{"qos TRUE\n"};
  const ib::Subnet subnet = fabric.subnet();
  const Path policy = fabric.sim().folder() / "qos-policy.conf";
  const std::string site =
      "# caf\xE9\nqos-ulps\n default: 0\n any, service-id 0x10603DB : 1\n iser: 5\nend-qos-ulps\n";
  ib::FabricOrder order{.storage = {{"files", 2, {"lustre"}}, {"ip", 3, {"ipoib"}}},
                        .write_policy = true,
                        .ask_paths = true};
};

TEST_F(StorageRules, TakeTheirTrafficAndLeaveTheRestToTheSites) {
  must(replace_file(policy, site, 0640));
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ib::ApplyOutcome::applied);
  EXPECT_EQ(report.paths.asked, 5);
  EXPECT_EQ(sl_of(ib::kLustreService), 2);
  EXPECT_EQ(sl_of({}), 3);
  EXPECT_EQ(sl_of(ib::kRdmaCmServices + 3260), 5);
  EXPECT_EQ(must(apply()).outcome, ib::ApplyOutcome::unchanged);

  order.storage = {};
  EXPECT_TRUE(state().site.own_rules_differ);
  EXPECT_EQ(must(apply()).outcome, ib::ApplyOutcome::applied);
  EXPECT_EQ(must(read_file(policy)), site);
  EXPECT_EQ(std::filesystem::status(policy).permissions(), std::filesystem::perms(0640));
  EXPECT_EQ(sl_of(ib::kLustreService), 1);
}

TEST_F(StorageRules, AsTheFirstPolicyTheyLeaveEachPartitionItsSl) {
  must(replace_file(policy.parent_path() / "partitions.conf",
                    "Default=0x7fff,sl=4: ALL=full;\nblue=0x10,sl=6: ALL=full;\n"));
  order.storage.pop_back();
  EXPECT_EQ(must(apply()).outcome, ib::ApplyOutcome::applied);
  EXPECT_EQ(sl_of(ib::kLustreService), 2);
  EXPECT_EQ(sl_of({}), 4);
  EXPECT_EQ(sl_of({}, 0x10), 6);
  order.storage = {};
  must(apply());
  EXPECT_FALSE(path_exists(policy));
}

TEST_F(StorageRules, AreRolledBackIfOpensmDoesNotGiveTheirSl) {
  must(replace_file(policy, site));
  // opensm gives no path on an SL that is dropped.
  order.keys = {{"qos_sl2vl", "0,1,15,3,4,5"}};
  order.timeout_ms = 3000;
  const ib::ApplyReport report = must(apply());
  EXPECT_EQ(report.outcome, ib::ApplyOutcome::rolled_back);
  EXPECT_THAT(report.cause,
              testing::ContainsRegex("no path .* 0x10603db, where its files say SL 2"));
  EXPECT_EQ(must(read_file(policy)), site);
  EXPECT_TRUE(eventually([&] { return sl_of(ib::kLustreService) == 1; }));
}

TEST_F(StorageRules, AStoredChangeOfVersion2IsResumedUnlessThePolicyWasEditedSince) {
  const Path folder = fabric.program().host.state_dir;
  const std::string after = "qos-ulps\n default: 7\nend-qos-ulps\n";
  const auto resume = [&] {
    Json journal = must(parse_json_object(
        must(read_file(source_dir() / "tests/unit/ib_qos/formats/2/change.json"))));
    journal["policy_file"] = policy.native();
    must(make_folder(folder));
    must(replace_file(folder / "change.json", to_text(journal)));
    must(replace_file(folder / "opensm.conf.before", "qos TRUE\n"));
    must(replace_file(folder / "qos-policy.conf.before", site));
    must(replace_file(folder / "qos-policy.conf.after", after));
    return fabric.call<ib::ApplyReport>(ib::fabric_verb::kResume);
  };
  must(replace_file(policy, site));
  EXPECT_EQ(must(resume()).outcome, ib::ApplyOutcome::applied);
  EXPECT_EQ(sl_of({}), 7);
  must(replace_file(policy, site + "# Edited.\n"));
  EXPECT_THAT(error_of(resume()), testing::HasSubstr("qos-policy.conf has been edited since"));
  EXPECT_EQ(must(read_file(policy)), site + "# Edited.\n");
}

TEST_F(StorageRules, PathQueriesShowAPolicyThatOpensmDoesNotHold) {
  must(replace_file(policy, site));
  EXPECT_THAT(state().paths.wrong, testing::Contains(testing::ContainsRegex(
                                       "gives SL 0 .* 0x10603db, where its files say SL 1")));
  fabric.load(fabric.conf());
  const ib::PathVerdict paths = state().paths;
  EXPECT_EQ(paths.asked, 3);
  EXPECT_THAT(paths.wrong, testing::IsEmpty());
}

}  // namespace
}  // namespace davit::test
