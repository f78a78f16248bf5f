#include <fcntl.h>
#include <gmock/gmock.h>
#include <rapidcheck.h>
#include <sys/socket.h>
#include <unistd.h>

#include <set>

#include "common/config.h"
#include "common/hostlist.h"
#include "common/ipc/local_socket.h"
#include "common/model/launch_files.h"
#include "common/os/subprocess.h"
#include "common/sha256.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Hostlist, ExpandsRangesPaddingAndSeveralBrackets) {
  EXPECT_THAT(must(expand_hostlist("n[1-2,08-10],login,n1,r[1-2]n[3]")),
              ElementsAre("n1", "n2", "n08", "n09", "n10", "login", "r1n3", "r2n3"));
}

TEST(Hostlist, RefusesWhatIsMalformedOrHuge) {
  for (const char* list : {"", "n[", "n]", "n[]", "n[3-1]", "n[a-b]", "n 1", "../n",
                           "n[1-99999999999]", "a[1-999]b[1-999]"}) {
    EXPECT_FALSE(expand_hostlist(list)) << list;
  }
}

TEST(Hostlist, CompressesAsSlurmDoes) {
  EXPECT_EQ(compress_hostlist({"n10", "n9", "login", "n1", "n2", "n2", "g01", "g02", "n"}),
            "g[01-02],login,n,n[1-2,9-10]");
}

TEST(Hostlist, ExpandingUndoesCompressing) {
  EXPECT_TRUE(rc::check([] {
    const auto host =
        rc::gen::apply([](const char* prefix, int value,
                          int width) { return fmt::format("{}{:0{}}", prefix, value, width); },
                       rc::gen::element<const char*>("n", "gpu-", "r1n", ""),
                       rc::gen::inRange(0, 120), rc::gen::inRange(1, 4));
    const auto hosts = *rc::gen::nonEmpty(rc::gen::container<Strings>(host));
    const Strings again = must(expand_hostlist(compress_hostlist(hosts)));
    RC_ASSERT(std::set(again.begin(), again.end()) == std::set(hosts.begin(), hosts.end()));
  }));
}

TEST(Text, PrintableKeepsUtf8AndDropsWhatCouldSteerATerminal) {
  EXPECT_EQ(printable("Lüfter ✓\n\x1b[2J\xc2\x9b\xff\xe2\x82"), "Lüfter ✓ ?[2J?????");
  EXPECT_TRUE(rc::check(
      [](const std::string& bytes) { RC_ASSERT(!Json(printable(bytes)).dump().empty()); }));
}

TEST(Durations, NeedAUnitAndStayInRange) {
  EXPECT_EQ(must(parse_duration("1.5s")), 1500ms);
  EXPECT_EQ(format_duration(must(parse_duration("120m"))), "2h");
  for (const char* text : {"", "30", "s", "-1s", "1 s", "nans", "1e99d", "3sec"})
    EXPECT_FALSE(parse_duration(text)) << text;
}

TEST(Names, KeepOutWhatWouldChangeAFeatureExpressionOrAPath) {
  EXPECT_EQ(must(FirmwareId::parse("my-fw_2@1.0")), (FirmwareId{"my-fw_2", "1.0"}));
  for (const char* text : {"", "a&b", "a,b", "a;b", "..", "a/b", "-a", "a@", "a@b@c"})
    EXPECT_FALSE(FirmwareId::parse(text)) << text;
}

TEST(Sha256, GivesTheKnownAnswer) {
  const Scratch scratch;
  EXPECT_EQ(must(digest_of_file(scratch.write("f", "abc"))),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

TEST(Files, AStagedFileThatIsNotCommittedLeavesTheOldOneAndNothingElse) {
  const Scratch scratch;
  const Path file = scratch.write("f", "old");
  must(must(StagedFile::create(scratch.path(), 0600)).append("new"));
  EXPECT_THAT(list_folder(scratch.path()), ElementsAre(file));
  EXPECT_EQ(must(read_file(file)), "old");
}

TEST(LaunchFiles, ALaterFormatIsAnErrorRatherThanAJobWithoutCards) {
  const Scratch scratch;
  const RunDir run_dir(scratch.path());
  EXPECT_TRUE(must(run_dir.read_job(JobId{7})).cards.empty());
  scratch.write("jobs/7.json", R"({"version": 2})");
  EXPECT_THAT(error_of(run_dir.read_job(JobId{7})), HasSubstr("has format 2"));
}

TEST(LaunchFiles, AHookEndsBeforeSlurmsLimit) {
  EXPECT_EQ(within_limit(10min, 0s), 10min);
  EXPECT_EQ(within_limit(10min, 60s), 55s);
  EXPECT_EQ(within_limit(10min, 4s), 3s);
  EXPECT_EQ(within_limit(5s, 60s), 5s);
}

TEST(Subprocess, GivesStatusAndBothOutputs) {
  const Finished done =
      must(run_command({{"sh", "-c", "echo $X; echo e >&2; exit 3"}, {"X=x"}}, now() + 1min));
  EXPECT_EQ(std::tuple(done.status, done.out, done.err), std::tuple(3, "x\n", "e\n"));
  EXPECT_THAT(error_of(run_command({{"no-such-program"}}, now() + 1min)),
              HasSubstr("cannot run no-such-program"));
}

TEST(Subprocess, KillsTheWholeGroupAtTheDeadline) {
  const Scratch scratch;
  const std::string pid_file = scratch / "pid";
  EXPECT_EQ(run_command({{"sh", "-c", "sleep 600 & echo $! >$0; wait", pid_file}}, now() + 1s)
                .error()
                .kind,
            ErrorKind::timeout);
  const std::string status = fmt::format("/proc/{}/status", trim(must(read_file(pid_file))));
  EXPECT_TRUE(eventually(
      [&] { return read_file(status).value_or("zombie").find("zombie") != std::string::npos; }));
}

class Config : public testing::Test {
 protected:
  Result<> load(std::string_view text) {
    return ConfigTable::load(scratch.write("c.toml", text), [this](ConfigTable& root) {
      root.read("folder", folder);
      ConfigTable cards = root.table("cards");
      cards.read("timeout", timeout);
      cards.read("count", count, 1, 8);
    });
  }

  Scratch scratch;
  Path folder;
  Duration timeout = 1s;
  int count = 1;
};

TEST_F(Config, ReadsAFileFromWindowsAndKeepsDefaults) {
  must(
      load("\xef\xbb\xbf"
           "folder = 'a/../b' # here\r\n[cards]\r\ntimeout = \"2m\"\r\n"));
  EXPECT_EQ(std::tuple(folder, timeout, count), std::tuple(scratch / "b", 2min, 1));
}

TEST_F(Config, NamesEveryMistakeWithItsLine) {
  EXPECT_THAT(
      split(error_of(load("folder = 3\n\n[cards]\ntimeuot = '1s'\ncount = 9\n[other]\n")), "\n"),
      ElementsAre(HasSubstr("c.toml:1: folder: expected a path in quotes"),
                  HasSubstr(R"(c.toml:4: unknown key "timeuot"; did you mean "timeout"?)"),
                  HasSubstr("c.toml:5: cards.count: expected a whole number from 1 to 8"),
                  HasSubstr(R"(c.toml:6: unknown key "other"; known here: cards, folder)")));
  EXPECT_THAT(error_of(load("\nfolder = \"open\n")), HasSubstr("c.toml:2: "));
}

class LocalProtocol : public testing::Test {
 protected:
  LocalProtocol() {
    std::array<int, 2> ends{};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
    raw = Fd(::dup(ends[0]));
    sender.emplace(Fd(ends[0]));
    receiver.emplace(Fd(ends[1]));
  }
  std::string error_after(const std::string& bytes) {
    must(write_all(raw, bytes));
    return error_of(receiver->receive(deadline));
  }

  Fd raw;
  std::optional<LocalConnection> sender;
  std::optional<LocalConnection> receiver;
  Instant deadline = now() + 1min;
};

TEST_F(LocalProtocol, CarriesJsonADescriptorErrorsAndThePeersUser) {
  const Scratch scratch;
  must(
      sender->send({{"x", 1}}, deadline, must(open_file(scratch.write("f", "content"), O_RDONLY))));
  const LocalMessage message = must(receiver->receive(deadline));
  EXPECT_EQ(message.body["x"], 1);
  EXPECT_EQ(must(read_rest(message.attachment)), "content");
  must(sender->send_error({ErrorKind::denied, "no"}, deadline));
  EXPECT_EQ(receiver->receive(deadline).error().kind, ErrorKind::denied);
  EXPECT_EQ(must(receiver->peer_user()), ::geteuid());
  EXPECT_EQ(receiver->receive(now()).error().kind, ErrorKind::timeout);
}

TEST_F(LocalProtocol, RefusesWhatIsNotItsOwn) {
  EXPECT_EQ(error_after("[1]"), "not a JSON object");
  EXPECT_EQ(error_after("{\"a\":" + std::string(20000, '[') + std::string(20000, ']') + "}"),
            "nested more than 16 levels deep");
  EXPECT_EQ(error_after(std::string(kLargestLocalMessage + 1, ' ')), "message too large");
  EXPECT_EQ(error_after(R"({"version": 2})"), "the peer speaks local protocol 2, not 1");
}

}  // namespace
}  // namespace davit::test
