#include <unistd.h>

#include <set>
#include <thread>

#include "common/os/layout.h"
#include "tests/cluster/cluster.h"

namespace davit::test {
namespace {

// The names of Davit's metrics in a text.
std::set<std::string> metrics_in(const std::string& text) {
  std::set<std::string> names;
  for (const std::string& word : split(text, " \n(){}[],`")) {
    if (word.starts_with("davit_")) names.insert(word);
  }
  return names;
}

class Monitoring : public Cluster {
 protected:
  // A loopback address of this test's own, so that the ports can be the same in every test.
  static std::string host() {
    const pid_t id = ::getpid();
    return fmt::format("127.{}.{}.{}", 64 + (id >> 16), (id >> 8) & 255, id & 255);
  }
  static Path shipped(const std::string& name) {
    return Layout(test_prefix()).data_file("monitoring/" + name);
  }

  void serve_metrics(const std::string& daemon, int port) const {
    std::string file = daemon;
    std::ranges::replace(file, ':', '-');
    ok(fmt::format(R"(printf '\n[metrics]\nlisten = "{}:{}"\n' >>$BOX/etc/{}.toml)", host(), port,
                   file));
    sandbox("kill", daemon);
    sandbox("start", daemon);
  }
  std::string fetch(int port, const std::string& path, const std::string& options = "") const {
    return sh(fmt::format("curl -sf --noproxy '*' {} http://{}:{}/{}", options, host(), port, path))
        .out;
  }
  std::string await_metric(int port, const std::string& line) const {
    std::string page;
    await(line, [&] { return (page = fetch(port, "metrics")).find(line) != std::string::npos; });
    return page;
  }

  // It ends when this process does, or its folder goes.
  void in_background(const std::string& command, const std::string& name) const {
    ok(
        fmt::format("({0} >{1}.out 2>&1 & echo $! >{1}.pid; while [ -d $PWD -a -d /proc/{2} -a -d "
                    "/proc/$! ]; do sleep .2; done; [ ! -d /proc/$! ] || kill $!) &>/dev/null &",
                    command, name, ::getpid()));
  }

  void start_prometheus() const {
    write("prometheus.yml", fmt::format(R"(global: {{scrape_interval: 1s, evaluation_interval: 1s}}
rule_files: [{1}]
scrape_configs:
  - job_name: davit
    static_configs:
      - targets: ['{0}:7411', '{0}:7412', '{0}:7413']
)",
                                        host(), shipped("alerts.yml").native()));
    ok("promtool check config prometheus.yml");
    in_background(fmt::format("prometheus --config.file=prometheus.yml --storage.tsdb.path=tsdb "
                              "--web.listen-address={}:9090",
                              host()),
                  "prometheus");
    await("Prometheus", [&] { return !fetch(9090, "-/ready").empty(); });
  }
  Json query(const std::string& expression) const {
    write("query", expression);
    const std::string answer = fetch(9090, "api/v1/query", "--data-urlencode query@query");
    if (answer.empty()) throw std::runtime_error("Prometheus refuses " + expression);
    return Json::parse(answer)["data"]["result"];
  }
  void await_result(const std::string& expression) const {
    await(expression, [&] { return !query(expression).empty(); });
  }
  Json rules() const {
    return Json::parse(fetch(9090, "api/v1/rules"))["data"]["groups"][0]["rules"];
  }

  // With Grafana's variables filled in.
  static Strings dashboard_expressions() {
    Strings expressions;
    const Json dashboard = Json::parse(must(read_file(shipped("dashboard.json"))));
    for (const Json& panel : dashboard["panels"]) {
      for (const Json& target : panel.value("targets", Json::array())) {
        std::string text = target["expr"];
        for (const auto& [name, value] : {std::pair("$node", ".*"), {"$__rate_interval", "5m"}}) {
          for (auto at = text.find(name); at != std::string::npos; at = text.find(name))
            text.replace(at, std::strlen(name), value);
        }
        expressions.push_back(text);
      }
    }
    return expressions;
  }

  // Returns when the manager has all that the agent has counted.
  void await_usage_of(const std::string& node) const {
    await("the usage of " + node, [&] {
      const Json meter = Json::parse(must(read_file(box() / node / "state/state.json")))["usage"];
      return meter["running"].empty() && meter["open"].empty() && meter["sealed"]["rows"].empty();
    });
  }
  static double seconds_since(WallTime start) {
    return std::chrono::duration<double>(wall_now() - start).count();
  }
};

TEST_F(Monitoring, ARealPrometheusScrapesAllThatTheDashboardAndTheAlertsUse) {
  up("--nodes 1");
  serve_metrics("manager", 7411);
  serve_metrics("agent:n1", 7412);
  serve_metrics("agent:login", 7413);
  start_prometheus();
  run("--fpga-fw=vadd", ":", kFirstUser);
  sandbox("fault", "n1 1 overheats");
  ok("davit node drain n1 --reason cables");

  for (const char* truth :
       {"sum(up) == 3", "count(davit_certificate_expiry_timestamp_seconds > time()) == 6",
        "davit_slurm_reachable == 1", "davit_node_connected{node='n1'} == 1",
        "davit_node_drained{node='n1'} == 1", "davit_cards{board='sim', state='faulty'} == 1",
        "davit_card_loads_total{node='n1', card='0'} == 1",
        "davit_load_duration_seconds_count == 1", "davit_load_duration_seconds_sum >= 0.2",
        "davit_job_setup_duration_seconds_count == 1",
        "davit_card_temperature_celsius{card='1'} >= 95", "davit_fabric_drift == 0",
        "davit_firmware_jobs_total{firmware='vadd'} == 1",
        "davit_events_total{kind='node_drained'} == 1",
        "ALERTS{alertname='DavitCardFaulty', card='1'}",
        "ALERTS{alertname='DavitCardHot', card='1'}", "count(ALERTS) == 2"}) {
    await_result(truth);
  }

  Strings expressions = dashboard_expressions();
  ASSERT_GE(expressions.size(), 20);
  for (const std::string& expression : expressions) await_result(expression);
  ASSERT_GE(rules().size(), 10);
  for (const Json& rule : rules()) {
    EXPECT_EQ(rule["health"], "ok") << rule;
    expressions.push_back(rule["query"]);
  }
  for (const std::string& name : metrics_in(join(expressions, " "))) {
    EXPECT_FALSE(query(name).empty()) << name;
  }

  const auto documented = metrics_in(must(read_file(source_dir() / "docs/monitoring.md")));
  for (const int port : {7411, 7412, 7413}) {
    const std::string page = fetch(port, "metrics");
    write("page", page);
    // The library's own metrics are not ours to name.
    ok("grep davit_ page | promtool check metrics");
    EXPECT_THAT(metrics_in(ok("grep '^# TYPE' page")), testing::IsSubsetOf(documented));
    for (const std::string& secret : Strings{kFirstUser, "cables", "user=", "uid=", "job="})
      EXPECT_THAT(page, Not(HasSubstr(secret)));
  }

  sandbox("kill", "slurmctld");
  await_result("ALERTS{alertname='DavitSlurmUnreachable'}");
  sandbox("kill", "manager");
  await_result("ALERTS{alertname='DavitManagerDown'}");
}

TEST_F(Monitoring, MetricsAreOffByDefaultAndATakenPortStopsNoJob) {
  up("--nodes 1 --cards 1");
  EXPECT_EQ(sh("ss -Hltnp | grep pid=$(cut -d' ' -f1 $BOX/run/agent-n1.pid),").out, "");
  serve_metrics("agent:login", 7412);
  await_metric(7412, R"(node="login")");
  serve_metrics("agent:n1", 7412);
  run("--fpga-fw=vadd", ":");
  ok("grep 'cannot listen on' $BOX/log/agent-n1.log");
  sandbox("kill", "agent:login");
  await_metric(7412, R"(davit_card_loads_total{card="0",node="n1"} 1)");
}

TEST_F(Monitoring, UsageCountsOnceAcrossKillsAndShowsUsersOnlyTheirOwn) {
  up("--cards 1");
  const WallTime submitted = wall_now();
  const int wide = occupy("-N 2 --fpga-fw=vadd", ":", kFirstUser);
  const WallTime running = wall_now();
  const int queued = submit("-w n1 --fpga-fw=vadd", ":", kSecondUser);
  sandbox("kill", "manager");
  sandbox("kill", "agent:n1");
  sandbox("start", "agent:n1");
  std::this_thread::sleep_for(1s);  // Slurm's times are in whole seconds.
  const double at_least = seconds_since(running);
  finish(wide);
  EXPECT_EQ(outcome(queued), "COMPLETED");
  const double at_most = seconds_since(submitted);
  sandbox("kill", "agent:n1");
  sandbox("start", "manager");
  sandbox("start", "agent:n1");
  await_idle();
  ok("davit node reprogram n2 --fw matmul");
  for (const char* node : {"n1", "n2"}) await_usage_of(node);
  sandbox("kill", "manager");
  sandbox("start", "manager");

  EXPECT_EQ(ok("davit usage --noheader | awk '{print $1, $2, $3, $5}'"),
            "daemon vadd 1 2\nbin vadd 1 0\n- matmul 0 1");
  const Json usage = json("davit usage --by user");
  EXPECT_THAT(usage[0]["card_hours"].get<double>() * 3600 / 2,
              AllOf(testing::Ge(at_least), testing::Le(at_most)));
  EXPECT_GE(usage[0]["setup_seconds"], 0.2);
  EXPECT_THAT(usage[1]["queue_seconds"].get<double>(),
              AllOf(testing::Ge(1), testing::Le(at_most + 1)));
  EXPECT_EQ(json("davit usage --by firmware --since 2h")[0]["jobs"], 2);
  EXPECT_EQ(json("davit usage --until 2h"), Json::array());
  EXPECT_EQ(sh("davit usage --since yesterday").status, 2);
  EXPECT_THAT(refused("davit usage --since 1h --until 2h"), HasSubstr("later hour"));
  await("the login node's agent", [&] { return sh("davit usage", kSecondUser).status == 0; });
  EXPECT_EQ(json("davit usage --by user", kSecondUser), Json::array({usage[1]}));
}

TEST_F(Monitoring, AJobThatEndsWhileItsAgentIsDownIsCountedUntilItsOwnEnd) {
  up("--nodes 1 --cards 1");
  const WallTime submitted = wall_now();
  const int job = occupy("--gres=fpga:1");
  const WallTime running = wall_now();
  sandbox("kill", "agent:n1");
  std::this_thread::sleep_for(2s);
  const double at_least = seconds_since(running) - 1;
  finish(job);
  const double at_most = seconds_since(submitted);
  std::this_thread::sleep_for(3s);
  sandbox("start", "agent:n1");
  await_usage_of("n1");
  const Json usage = json("davit usage").at(0);
  EXPECT_EQ(usage["firmware"], "(none)");
  EXPECT_THAT(usage["card_hours"].get<double>() * 3600,
              AllOf(testing::Ge(at_least), testing::Le(at_most)));
}

TEST_F(Monitoring, AMistypedCommandOrAMisplacedOptionIsNamed) {
  up("--nodes 1 --cards 1");
  EXPECT_THAT(refused("davit stauts"), HasSubstr("stauts was not expected"));
  EXPECT_THAT(refused("davit card lsit"), HasSubstr("lsit was not expected"));
  EXPECT_THAT(refused("davit --since 1d usage"),
              HasSubstr("--since was not expected; a command's"));
  EXPECT_EQ(ok("davit --help sandbox"), ok("davit sandbox --help"));
}

TEST_F(Monitoring, WatchPrintsEachChangeAndOutlivesTheManager) {
  up("--nodes 1 --cards 1");
  EXPECT_EQ(sh("davit status --watch --interval 1ms").status, 2);
  EXPECT_EQ(sh("davit status --watch --config missing.toml").status, 1);
  in_background("davit status --watch --interval 100ms", "text");
  in_background("davit status --watch --interval 100ms --json", "json");
  const auto await_frame = [&](const std::string& text, const std::string& member) {
    await(text, [&] {
      return sh(fmt::format("tail -n 2 text.out | grep '{}' && tail -n 1 json.out | grep '{}'",
                            text, member))
                 .status == 0;
    });
  };
  await_frame("classes", R"("free":1)");
  ok("davit card drain n1:0 --reason fan");
  await_frame("n1:0 is drained: fan", "drained: fan");
  sandbox("kill", "manager");
  await_frame("127.0.0.1", R"("error")");
  sandbox("start", "manager");
  await_frame("n1:0 is drained: fan", "drained: fan");
  ok("kill $(cat text.pid json.pid)");
  Json last;
  for (const std::string& line : split(ok("cat json.out"), "\n")) {
    Json frame = Json::parse(line);
    EXPECT_EQ(frame.erase("time"), 1);
    EXPECT_NE(std::exchange(last, frame), frame);
  }
}

TEST_F(Monitoring, EveryChangeIsLoggedWithItsAdministratorAndTheLogIsBounded) {
  up("--nodes 1 --cards 1");
  ok("davit pki issue $BOX/pki admin night && "
     "sed 's/admin.pem/admin-night.pem/' $BOX/etc/client.toml >$BOX/etc/night.toml");
  const auto change = [&](const std::string& command, const std::string& kind) {
    const Json before = json("davit events --by night -n 1");
    sh("DAVIT_CONFIG=$BOX/etc/night.toml " + command);
    const Json after = json("davit events --by night -n 1");
    EXPECT_NE(after, before) << command;
    EXPECT_EQ(after.at(0)["kind"], kind) << command;
  };
  change("davit fw add extra $BOX/firmware/vadd.xclbin", "firmware_added");
  change("davit fw add extra $BOX/firmware/vadd.xclbin --description new", "firmware_described");
  change("davit fw limit extra --groups root", "firmware_limited");
  change("davit fw remove extra", "firmware_removed");
  change("davit card drain n1:0 --reason x", "card_drained");
  change("davit card resume n1:0", "card_resumed");
  change("davit node drain n1 --reason x", "node_drained");
  change("davit node resume n1", "node_resumed");
  change("davit node reprogram n1 --fw vadd", "reprogram_ordered");
  change("davit node reprogram n1 --fw matmul", "reprogram_ordered");
  change("davit op rollback 2", "rollback_ordered");
  change("davit card reset n1:0", "reset_ordered");
  change("davit qos apply", "qos_apply");
  EXPECT_THAT(ok("davit events --changes -n 2"), HasSubstr("night  ordered a reset"));
  EXPECT_EQ(json("davit events --changes", kFirstUser), Json::array());

  ok(R"(printf '\n[history]\nevents = 10\n' >>$BOX/etc/manager.toml)");
  reload("manager");
  await("the log to be trimmed", [&] { return json("davit events --changes").size() == 10; });
  EXPECT_THAT(events(), AllOf(HasSubstr("read its settings again"), Not(HasSubstr("added extra"))));
}

}  // namespace
}  // namespace davit::test
