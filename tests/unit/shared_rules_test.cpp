// The rules that exist both in davit.lua and in C++. Each test feeds one table to both.

#include <gmock/gmock.h>

#include "batch/gres.h"
#include "batch/request.h"
#include "cli/slurm/config_reader.h"
#include "common/os/subprocess.h"
#include "daemon/slurm/submit_snapshot.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

class SharedRules : public testing::Test {
 protected:
  struct Submitted {
    std::string refusal, admin_comment, features, prefer, tres_per_node;
    batch::Request request() const { return must(batch::parse_request(admin_comment)).value(); }
  };

  SharedRules() {
    for (const FirmwareId& id : std::vector<FirmwareId>{
             {"vadd", "1"}, {"vadd", "2.0-rc_1"}, {"beamformer-wideband", "1"}}) {
      catalog.push_back({.id = id,
                         .images = {{.digest = digest, .platform = {"x_u250_a"}}},
                         .current = id != FirmwareId{"vadd", "1"}});
    }
    catalog[1].contents = {.slots = {{"small", 2}, {"large", 1}},
                           .modules = {{"add"},
                                       {"s1", "small"},
                                       {"s2", "small"},
                                       {"s3", "small"},
                                       {"l1", "large"},
                                       {"l2", "large"}}};
    catalog[2].contents.modules = {{"beam"}};
    publish({"x_u250_a"});
  }

  // A cluster of one node, with four cards that have this shell.
  void publish(const fpga::Shell& shell) const {
    const std::vector nodes{
        manager::Node{.name = "n1", .cards = std::vector<manager::Card>(4, {.shell = shell})}};
    manager::Zones zones;
    zones.list = {{.name = "lab", .nodes = {"n1"}}, {.name = "rest"}};
    zones.list[0].own_images = zones.list[0].is_default = true;
    scratch.write("snapshot", snapshot_text(catalog, nodes, classes, zones) +
                                  "class_feature bulk " + batch::service_level_feature(3) + "\n");
  }

  // Takes NAME=VALUE, which goes through the environment so that nothing needs quoting.
  Submitted submit(Strings job) const {
    for (std::string& given : job) given.insert(0, "JOB_");
    const std::string script = fmt::format(R"(
        local said = ""
        slurm = {{ SUCCESS = 0, ERROR = -1, log_user = function(...) said = string.format(...) end }}
        local davit = dofile("{}/spank_plugin/davit.lua")
        davit.snapshot = "{}/snapshot"
        local job = {{ user_id = 1000, group_id = 100, admin_comment = os.getenv("JOB_comment"),
          tres_per_node = os.getenv("JOB_gres"),
          spank_job_env = {{ "DAVIT_OWN_IMAGE=" .. (os.getenv("JOB_facts") or "") }} }}
        for _, name in ipairs({{ "fpga_fw", "fpga_module", "ib_sl" }}) do
          local value = os.getenv("JOB_" .. name)
          if value then
            table.insert(job.spank_job_env, "_SLURM_SPANK_OPTION_davit_" .. name .. "=" .. value)
          end
        end
        davit.submit(job)
        io.write("=", said)
        for _, field in ipairs({{ "admin_comment", "features", "prefer", "tres_per_node" }}) do
          io.write("\1=", job[field] or "")
        end)",
                                           source_dir().native(), scratch.path().native());
    Strings out = split(must(output_of({{"lua5.1", "-e", script}, job}, now() + 1min)), "\1");
    for (std::string& field : out) field.erase(0, 1);
    EXPECT_THAT(out.at(0), testing::Not(testing::HasSubstr("internal error")));
    return {out.at(0), out.at(1), out.at(2), out.at(3), out.at(4)};
  }

  // With what davit-own-image says of the file.
  Submitted submit_file(const fpga::Platform& platform, const std::string& path) const {
    return submit({"fpga_fw=./file",
                   fmt::format("facts={}:{}:{}:{}", digest, percent_encoded(platform.name),
                               percent_encoded(platform.interface_uuid), percent_encoded(path))});
  }

  const std::string digest = std::string(64, 'a');
  const std::vector<manager::ServiceClass> classes{{"bulk", 3}};
  std::vector<manager::Firmware> catalog;
  Scratch scratch;
};

TEST_F(SharedRules, NameAndVersionFindTheSameFirmware) {
  for (const auto& [asked, expected] :
       std::map<std::string, std::string>{{"vadd", "vadd@2.0-rc_1"},
                                          {"vadd@1", "vadd@1"},
                                          {"vadd@2.0-rc_1", "vadd@2.0-rc_1"},
                                          {"vadd@", ""},
                                          {"@1", ""},
                                          {"vadd@1@1", ""},
                                          {"vadd@01", ""},
                                          {"vadd@2", ""},
                                          {"VADD", ""},
                                          {"v.dd", ""},
                                          {" vadd", ""},
                                          {"vadd;cards=9", ""},
                                          {"vadd@1,vadd@1", ""}}) {
    const auto found = FirmwareId::parse(asked).and_then(
        [&](const FirmwareId& id) { return find_firmware(catalog, id); });
    EXPECT_EQ(found ? found->id.text() : "", expected) << asked;
    const Submitted job = submit({"fpga_fw=" + asked});
    EXPECT_EQ(job.refusal.empty() ? job.request().firmware.text() : "", expected) << asked;
  }
}

TEST_F(SharedRules, AMistypedNameGetsTheSameHint) {
  for (const auto& [asked, meant] :
       std::map<std::string, std::string>{{"vad", "vadd"},
                                          {"avdd", "vadd"},
                                          {"fft", ""},
                                          {"beamformer-wideb", "beamformer-wideband"},
                                          {"beamformer", ""}}) {
    const std::string start =
        fmt::format(R"(unknown firmware "{}"{})", asked,
                    meant.empty() ? "." : fmt::format(R"(; did you mean "{}"?)", meant));
    EXPECT_THAT(error_of(find_firmware(catalog, {asked})), testing::HasSubstr(start));
    EXPECT_THAT(submit({"fpga_fw=" + asked}).refusal, testing::HasSubstr(start));
  }
}

TEST_F(SharedRules, AFirmwareHoldsTheSameModules) {
  for (const auto& [asked, holds] : std::map<std::string, bool>{{"add", true},
                                                                {"s1,s2", true},
                                                                {"s1,s2,s3", false},
                                                                {"l1,l2", false},
                                                                {"l1,l1", true},
                                                                {"add,s1,,s3,l2", true},
                                                                {"beam", false},
                                                                {"add,beam", false},
                                                                {"none", false}}) {
    const Strings modules = must(batch::request_for({.modules = asked, .cards = 1})).modules;
    EXPECT_EQ(catalog[1].contents.can_hold(modules), holds) << asked;
    const Submitted job = submit({"fpga_fw=vadd", "fpga_module=" + asked});
    ASSERT_EQ(job.refusal.empty(), holds) << asked;
    if (!holds) continue;
    EXPECT_THAT(job.request().modules, testing::UnorderedElementsAreArray(modules));
    EXPECT_EQ(job.request().from, std::vector{catalog[1].id});
  }
}

TEST_F(SharedRules, AShellRunsTheSamePlatforms) {
  struct Case {
    fpga::Shell shell;
    fpga::Platform platform;
    bool runs;
  };
  for (const auto& [shell, platform, runs] :
       std::vector<Case>{{{"x_u250_a"}, {"x_u250_a"}, true},
                         {{"x_u250_a"}, {"x_u250_b"}, false},
                         {{"x_u250_a"}, {"x_u250_a", "11"}, true},
                         {{"x_u250_a"}, {"", "11"}, false},
                         {{"x_u250_a", {"11"}}, {"x_u250_a"}, true},
                         {{"x_u250_a", {"11", "22"}}, {"x_u250_b", "22"}, true},
                         {{"x_u250_a", {"11"}}, {"x_u250_a", "22"}, false},
                         {{"x:u250:a b,c"}, {"x:u250:a b,c"}, true}}) {
    SCOPED_TRACE(shell.name + " and " + platform.name + " " + platform.interface_uuid);
    EXPECT_EQ(shell.runs(platform), runs);
    publish(shell);
    const Submitted job = submit_file(platform, "/file");
    ASSERT_EQ(job.refusal.empty(), runs) << job.refusal;
    if (!runs) continue;
    EXPECT_EQ(job.request().shells, Strings{shell.name});
    EXPECT_THAT(batch::own_features(job.features),
                testing::Contains(batch::shell_feature(shell.name)));
  }
}

TEST_F(SharedRules, AnEncodedPathComesBackWhole) {
  std::string every_byte = "/";
  for (int byte = 1; byte < 256; ++byte) every_byte += static_cast<char>(byte);
  for (const std::string& path : Strings{"/a/b-1_2.xclbin", "/a b;cards=9", "/%41", every_byte}) {
    EXPECT_EQ(submit_file({"x_u250_a"}, path).request().file, path);
  }
}

TEST_F(SharedRules, AJobAsksForTheFeaturesThatNodesAreGiven) {
  for (const manager::Firmware& firmware : catalog) {
    const Submitted job = submit({"fpga_fw=" + firmware.id.text(), "ib_sl=bulk"});
    std::set<std::string> features{batch::can_run_feature(firmware.id), batch::zone_feature("lab"),
                                   batch::service_level_feature(3)};
    EXPECT_THAT(split(job.features, "&"), testing::UnorderedElementsAreArray(features));
    features.insert(batch::loaded_feature(firmware.id));
    EXPECT_EQ(batch::own_features(job.prefer), features);
    const batch::Request request = job.request();
    EXPECT_EQ(request.digests, Strings{digest});
    EXPECT_EQ(request.zone, "lab");
    EXPECT_EQ(request.service_level, 3);
    EXPECT_EQ(request.service_class, "bulk");
  }
}

TEST_F(SharedRules, WhatTheAgentTakesForARequestIsRemovedAtSubmission) {
  for (const auto& [comment, is_request] :
       std::map<std::string, bool>{{"davit:1;sl=3", true},
                                   {"a davit:1;sl=3 b", true},
                                   {"a\tdavit:1\ndavit:1", true},
                                   {"davit:2", true},
                                   {"davit:", false},
                                   {"davit: 1", false},
                                   {"davit:x1", false},
                                   {"xdavit:1", false},
                                   {"a,davit:1", false},
                                   {"Davit:1", false}}) {
    const auto read = batch::parse_request(comment);
    EXPECT_EQ(!read || read->has_value(), is_request) << comment;
    const std::string left = submit({"comment=" + comment}).admin_comment;
    EXPECT_EQ(left != comment, is_request) << comment;
    EXPECT_FALSE(must(batch::parse_request(left)).has_value()) << comment;
  }
}

TEST_F(SharedRules, AGresListCountsTheSameCards) {
  for (const auto& [list, expected] :
       std::map<std::string, batch::CardCounts>{{"fpga", {{"", 1}}},
                                                {"fpga:3", {{"", 3}}},
                                                {"fpga:u250", {{"u250", 1}}},
                                                {"fpga:u250:2", {{"u250", 2}}},
                                                {"gpu:a100:4,fpga:u250:2", {{"u250", 2}}},
                                                {"gpu:fpga:2", {}},
                                                {"fpgas:2", {}}}) {
    SCOPED_TRACE(list);
    EXPECT_EQ(batch::cards_in(list), expected);
    EXPECT_EQ(cli::cards_in_gres_list(list), expected);
    const Submitted job = submit({"gres=gres:" + join(split(list, ","), ",gres:")});
    if (expected.empty()) {
      EXPECT_EQ(job.refusal + job.admin_comment, "");
      continue;
    }
    const int count = expected.begin()->second;
    EXPECT_EQ(job.request().cards, count);
    EXPECT_EQ(job.request().board, "u250");
    EXPECT_THAT(job.tres_per_node,
                testing::EndsWith(batch::merge_gres("", {{"u250", count}}, {{"u250", count}})));
  }
}

}  // namespace
}  // namespace davit::test
