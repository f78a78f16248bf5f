#include <grpcpp/generic/generic_stub.h>

#include <future>

#include "common/ipc/agent_calls.h"
#include "davit/v1/admin.grpc.pb.h"
#include "davit/v1/agent.grpc.pb.h"
#include "davit/v1/query.grpc.pb.h"
#include "rpc/transport.h"
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

using Channel = std::shared_ptr<grpc::Channel>;

// These speak gRPC themselves, since the CLI would refuse a bad credential before it dials.
class Access : public Cluster {
 protected:
  void SetUp() override {
    up();
    address_ = ok("grep ^listen $BOX/etc/manager.toml | cut -d'\"' -f2");
  }

  rpc::Credentials credentials(const Path& file) const {
    return {.ca = must(read_file(box() / "pki/ca.pem")),
            .credential = read_file(box() / "pki" / file).value_or("")};
  }
  Channel as(const Path& file) const { return rpc::connect(address_, credentials(file)); }

  static Result<> query(const Channel& channel) {
    v1::QueryService::Stub stub(channel);
    TRY(rpc::call(stub, &v1::QueryService::Stub::GetCluster, v1::GetClusterRequest()));
    return {};
  }

  // Calls a method by name with an empty request, so that every method of a service can be tried.
  static grpc::Status call(const Channel& channel, const std::string& path,
                           const char* user = nullptr) {
    grpc::ClientContext context;
    if (user != nullptr) context.AddMetadata(rpc::kUserHeader, user);
    rpc::set_timeout(context, 20s);
    const grpc::Slice nothing;
    grpc::ByteBuffer response;
    std::promise<grpc::Status> outcome;
    const grpc::ByteBuffer request(&nothing, 1);
    grpc::GenericStub(channel).UnaryCall(
        &context, path, {}, &request, &response,
        [&](const grpc::Status& status) { outcome.set_value(status); });
    return outcome.get_future().get();
  }

  const std::string& address() const { return address_; }

 private:
  std::string address_;
};

TEST_F(Access, TheFirstCallAfterTheManagersReturnReachesIt) {
  for (const Strings& addresses : {Strings{address()}, Strings{address(), address()}}) {
    rpc::Dialer dialer(addresses, credentials("admin.pem"));
    const auto ask = [&] { return dialer.channel(now() + 30s).and_then(query); };
    sandbox("kill", "manager");
    EXPECT_FALSE(ask());
    sandbox("start", "manager");
    EXPECT_TRUE(ask());
  }
}

TEST_F(Access, OnlyACertificateOfTheClustersCaConnects) {
  ok("davit pki init other");
  EXPECT_TRUE(query(as("admin.pem")));
  EXPECT_FALSE(query(as("none")));
  EXPECT_FALSE(query(as(work() / "other/admin.pem")));
  EXPECT_FALSE(query(as("manager.pem")));
  EXPECT_FALSE(query(grpc::CreateChannel(address(), grpc::InsecureChannelCredentials())));
  EXPECT_THAT(refused("sed \"s|../pki/admin|$PWD/other/admin|; s|\\.\\./|$BOX/|\" "
                      "$BOX/etc/client.toml >c.toml; davit --config c.toml status"),
              HasSubstr("the CA does not vouch for it"));
}

TEST_F(Access, EachMethodIsRefusedToAllButTheCallersThatItNames) {
  const Channel admin = as("admin.pem");
  const Channel agent = as("agent-login.pem");
  std::map<std::string, Strings> by_callers;
  for (const rpc::Method* method : rpc::all_methods()) {
    const std::string path = rpc::path_of(*method);
    Strings callers;
    // An agent's empty request speaks for no node, which its methods refuse with the same code.
    const auto is_let_in = [&](const Channel& channel, const char* user) {
      const grpc::Status status = call(channel, path, user);
      return status.error_code() != grpc::PERMISSION_DENIED ||
             !status.error_message().ends_with("may call " + method->name());
    };
    if (is_let_in(admin, nullptr)) callers.emplace_back("admin");
    if (is_let_in(agent, nullptr)) callers.emplace_back("agent");
    if (is_let_in(agent, "1")) callers.emplace_back("user");
    by_callers[join(callers, " ")].push_back(method->name());
    // The agent refuses by itself too.
    if (contains(callers, "user")) continue;
    EXPECT_THAT(error_of(relay_through_agent(RunDir(box() / "n1/run"), path, "", now() + 1min)),
                HasSubstr("may call " + method->name()));
  }
  const std::map<std::string, Strings> expected{
      {"admin",
       {"UploadImage",    "AddFirmware",    "RemoveFirmware",  "LimitFirmware", "PromoteFirmware",
        "RetireFirmware", "DrainNodes",     "ResumeNodes",     "ForgetNodes",   "DrainCards",
        "ResumeCards",    "ReprogramNodes", "ResetCards",      "FlashNodes",    "RollBackOperation",
        "GetOperation",   "ListOperations", "CancelOperation", "Backup",        "PlanTables",
        "ApplyTables",    "VerifyTables",   "ListPorts",       "Migrate",       "GetMigration",
        "RevokeKeys",     "OfferRenewals",  "ListCredentials"}},
      {"agent",
       {"Report", "AwaitDirective", "FetchImage", "ReturnImage", "AnswerErrand", "GetRenewal",
        "AddUsage"}},
      {"admin user",
       {"ListEvents", "ExplainJob", "ListLicenses", "ListLoops", "SteerLoop", "ListUsage"}},
      {"admin agent user", {"GetCluster", "Ping", "ListClasses"}}};
  EXPECT_EQ(by_callers, expected);
}

TEST_F(Access, ACallOfAnotherReleaseIsNamedInTheRefusal) {
  const grpc::Status status = call(as("admin.pem"), "/davit.v1.AdminService/CallDomain");
  EXPECT_THAT(status.error_message(), AllOf(HasSubstr("CallDomain"), HasSubstr("upgrade")));
  EXPECT_THAT(error_of(rpc::from_status(status, "/davit.v1.QosService/PlanTables")),
              HasSubstr("the manager lacks the call PlanTables; upgrade davitd"));
}

TEST_F(Access, TheManagerTakesAnAgentsAnswerOfManyMegabytes) {
  v1::AgentService::Stub stub(as("agent-login.pem"));
  v1::AgentAnswer answer;
  answer.mutable_survey()->add_unread()->set_cause(std::string(8 << 20, 'x'));
  EXPECT_EQ(error_of(rpc::call(stub, &v1::AgentService::Stub::AnswerErrand, answer)), "(no error)");
}

TEST_F(Access, AnAgentSpeaksOnlyForItsOwnNode) {
  v1::AgentService::Stub stub(as("agent-n1.pem"));
  v1::ReportRequest report;
  report.set_node("n2");
  EXPECT_EQ(error_of(rpc::call(stub, &v1::AgentService::Stub::Report, report)),
            R"(the agent of "n1" cannot speak for "n2")");
  v1::AwaitDirectiveRequest wait;
  wait.set_node("n2");
  EXPECT_FALSE(rpc::call(stub, &v1::AgentService::Stub::AwaitDirective, wait));
  wait.set_node("n1");
  EXPECT_TRUE(rpc::call(stub, &v1::AgentService::Stub::AwaitDirective, wait));
  EXPECT_EQ(json("davit card list n2").size(), 2);
}

TEST_F(Access, ANodeKeepsOnlyFourCallsWaitingAndEachHearsOfAChange) {
  v1::AgentService::Stub stub(as("agent-login.pem"));
  v1::AwaitDirectiveRequest request;
  request.set_node("login");
  const auto wait = [&] {
    return rpc::call(stub, &v1::AgentService::Stub::AwaitDirective, request, 2min);
  };
  request.set_known_revision(must(wait()).directive().revision());
  std::vector<std::future<Result<v1::AwaitDirectiveResponse>>> calls(5);
  for (auto& one : calls) one = std::async(std::launch::async, wait);
  const auto ended = [](auto& one) { return one.wait_for(0s) == std::future_status::ready; };
  await("one call to be turned away", [&] { return std::ranges::any_of(calls, ended); });
  ok("davit fw remove fft");
  Strings outcomes;
  for (auto& one : calls) {
    const auto answer = one.get();
    outcomes.push_back(answer ? counted(answer->directive().catalog_size(), "firmware")
                              : answer.error().message);
  }
  EXPECT_THAT(outcomes, AllOf(testing::Contains("3 firmwares").Times(4),
                              testing::Contains("several agents speak for login")));
}

TEST_F(Access, TheManagerChecksAnUploadItself) {
  v1::AdminService::Stub stub(as("admin.pem"));
  const auto upload = [&](const std::string& bytes, const std::string& digest) {
    grpc::ClientContext context;
    v1::UploadImageResponse response;
    const auto stream = stub.UploadImage(&context, &response);
    v1::UploadImageRequest piece;
    piece.set_chunk(bytes);
    piece.set_digest(digest);
    stream->WriteLast(piece, {});
    return stream->Finish().error_message();
  };
  ok("head -c 700 $BOX/firmware/vadd.xclbin >short");
  const std::string bytes = must(read_file(work() / "short"));
  EXPECT_THAT(upload(bytes, ""), HasSubstr("the upload is incomplete"));
  EXPECT_THAT(upload(bytes, ok("sha256sum short | cut -c-64")), HasSubstr("truncated xclbin"));
  EXPECT_EQ(ok("ls -A $BOX/manager/store/images | wc -l"), "4");
}

TEST_F(Access, AnOrdinaryUserCanListButNotChange) {
  EXPECT_EQ(json("davit fw list", kFirstUser).size(), 4);
  EXPECT_EQ(json("davit card list", kFirstUser).size(), 4);
  EXPECT_EQ(run("", "davit card list --noheader | wc -l", kFirstUser), "4");
  for (const char* command : {"node drain n1 --reason x", "card reset n1:0", "fw remove vadd",
                              "fw add x $BOX/firmware/vadd.xclbin"}) {
    EXPECT_THAT(refused(fmt::format("davit {}", command), kFirstUser),
                HasSubstr("only an administrator"));
  }
  sandbox("kill", "manager");
  EXPECT_THAT(refused("davit fw list", kFirstUser), HasSubstr("cannot reach the manager"));
}

}  // namespace
}  // namespace davit::test
