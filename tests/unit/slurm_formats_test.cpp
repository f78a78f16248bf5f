#include <gmock/gmock.h>

#include "batch/gres.h"
#include "batch/request.h"
#include "cli/slurm/config_reader.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using batch::CardCounts;
using testing::HasSubstr;

const std::string kDigest(64, 'a');

TEST(Gres, CardsAreReadFromNodesAndJobs) {
  EXPECT_EQ(batch::cards_in("gpu:a100:4(S:0,1),fpga:u250:2(S:0),fpga:u280:0,fpgax:1"),
            (CardCounts{{"u250", 2}}));
  EXPECT_EQ(batch::cards_in("gpu:2(IDX:0,3),fpga:u250(CNT:3)"), (CardCounts{{"u250", 3}}));
  EXPECT_EQ(batch::cards_in("fpga:u250:2(CNT:2)"), (CardCounts{{"u250", 2}}));
}

TEST(Gres, AnUpdateKeepsTheSitesResourcesAndStaysWithinGresConf) {
  EXPECT_EQ(batch::merge_gres("gpu:a100:4(S:0,1),fpga:u250:1,scratch:no_consume:2T",
                              {{"u250", 3}, {"v70", 1}}, {{"u250", 2}, {"u280", 1}}),
            "gpu:a100:4,scratch:no_consume:2T,fpga:u250:2,fpga:u280:0,fpga:1");
}

TEST(Gres, GresConfIsReadWithIncludesCommentsAndContinuations) {
  const Scratch etc;
  etc.write("more.conf", "name=fpga type=u280 Flags=CountOnly\r\n");
  const Path conf = etc.write("gres.conf",
                              "# Name=fpga Type=old Count=9\nAutoDetect=nvml\nInclude more.conf\n"
                              "NodeName=n[1-4] Name=fpga \\\n\tType=u250 Count=2 # front\n"
                              "NodeName=n5 Name=fpga File=/dev/x\n");
  EXPECT_EQ(must(batch::configured_cards(conf, "n3")), (CardCounts{{"u250", 2}, {"u280", 1}}));
  EXPECT_THAT(error_of(batch::configured_cards(conf, "n5")), HasSubstr("must not have File="));
  EXPECT_EQ(must(batch::configured_cards(etc / "absent", "n1")), CardCounts());
}

TEST(Gres, TheAgentAndTheDoctorReadGresConfAsSlurmDoes) {
  const Scratch etc;
  etc.write("sub/outer.conf", "Include inner.conf\n");
  etc.write("sub/inner.conf", "Name=fpga Type=u250 Count=2\n");
  etc.write("inner.conf", "Name=fpga Type=u280\n");
  for (const char* text :
       {"Name = fpga Type= u250 Count =2", "NodeName = \"n[1-2]\" NAME=\"fpga\" type=u250 count=2",
        "Name=fpga Type=u280 Count=2 Type=u250", "Name=fpga Ty\\\npe=u250 \\ # goes on\r\nCount=2",
        "Name=fpga Type=u250 Flags=a\\#b Count=2 # Count=3",
        "Name=gpu File=a\\\\\nName=fpga Type=u250 Count=2",
        "Name=fpga Type=u250\nName=fpga Type=u250\nName=fpga Type=u280 Count=0",
        "include sub/outer.conf", "Include sub/inn*.conf"}) {
    const Path conf = etc.write("gres.conf", text);
    const CardCounts expected{{"u250", 2}};
    EXPECT_EQ(batch::configured_cards(conf, "n1").value_or(CardCounts()), expected) << text;
    EXPECT_EQ(cli::cards_in_gres_conf(must(SlurmFile::read(conf)), {"n1"})["n1"], expected) << text;
  }
  EXPECT_THAT(error_of(batch::configured_cards(etc.write("gres.conf", "Include gone"), "n1")),
              HasSubstr("gone, which does not exist"));
}

TEST(Features, OnlyDavitsOwnAreReplaced) {
  EXPECT_EQ(batch::merge_features("ib,davit_fw_old@1,davit_lab,big", {"davit_can_new@2"}),
            "ib,davit_lab,big,davit_can_new@2");
}

TEST(Pin, IsFoundAmongTheSitesOwnWords) {
  EXPECT_FALSE(must(batch::parse_request("ticket 7, see davit: docs")).has_value());
  const batch::Request request =
      must(batch::parse_request(
               "ticket 7 davit:1;sl=1;class=fast;cards=2;board=u250;fw=vadd@3;image=" + kDigest +
               " more"))
          .value();
  EXPECT_EQ(std::tuple(request.cards, request.board, request.firmware.text(), request.digests,
                       request.service_level),
            std::tuple(2, "u250", "vadd@3", Strings{kDigest}, 1));
}

TEST(Pin, ThatIsNotWhollyUnderstoodIsAnError) {
  for (const std::string pin :
       {"davit:2;sl=1", "davit:1;colour=a", "davit:1;cards=1;board=a;modules=m",
        "davit:1;cards=1;board=a;file=/x", "davit:1;sl=16", "davit:1;cards=1",
        "davit:1;sl=1 davit:1;sl=2", "davit:1;cards=1;board=a;fw=x@1",
        "davit:1;cards=1;board=a;fw=x@1;image=../x"}) {
    EXPECT_FALSE(batch::parse_request(pin)) << pin;
  }
}

}  // namespace
}  // namespace davit::test
