// The daemons' settings, and the agent's socket and files.

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "agent/link/local_server.h"
#include "agent/settings.h"
#include "agent/state/node_state.h"
#include "cli/framework/time_argument.h"
#include "common/ipc/agent_calls.h"
#include "daemon/settings.h"
#include "ib_qos/plan.h"
#include "rpc/backup_file.h"
#include "rpc/database_schema.h"
#include "tests/fuzz/target.h"

namespace davit::fuzz {
namespace {

std::string source_file(const Path& name) { return must(read_file(test::source_dir() / name)); }

Strings agent_toml_seeds() {
  return {source_file("deploy/agent.toml"), R"(node = "n1"
manager = "[::1]:7000"
log_level = "debug"
cache_mib = 1_024
tls.ca = 'ca.pem'
cards = { allow = ["3b:00.1"], load_timeout = "1.5m", max_celsius = 90 }
[drivers.aocl]
enabled = true
board = """a10"""
wipe = []
environment = ["A=1"]
[[drivers.jtag]]
card = "4b:00.0"
xvc = "127.0.0.1:2542"
part = "7a35tcpg236"
wipe = ["true"]
[[drivers.command]]
command = ["site"]
cards = ["5b:00.0"]
)"};
}

bool run_agent_toml(const std::string& input) {
  return accepted(agent::load_settings(put("agent.toml", input), [](ConfigTable&) {}));
}

Strings manager_toml_seeds() {
  return {source_file("deploy/manager.toml"), R"(listen = "head:7000"
job_poll_interval = "2s"
[[shell]]
name = "x_u250_a"
interface_uuids = ["AB-cd"]
[[zone]]
name = "lab"
nodes = "n[1-4]"
auto_flash = true
flash_accounts = ["physics"]
shell_min_stay = "1h"
[qos]
high_limit = 4
class = [{ name = "bulk", sl = 0, share = 70, default = true }, { name = "io", sl = 2 },
         { name = "latency", sl = 1, priority = true, max_jobs = 2, users = ["a"] }]
)",
          "[qos]\nraw_tables = '''\nqos_vlarb_low 0:4\n'''\n[[qos.class]]\nname = 'a'\nsl = 0\n"};
}

bool run_manager_toml(const std::string& input) {
  ib::QosPolicy wishes;
  const auto settings = manager::load_settings(put("manager.toml", input), [&](ConfigTable& root) {
    ConfigTable qos = root.table("qos");
    wishes = ib::read_policy(qos);
  });
  if (!accepted(settings)) return false;
  require(!settings->zones.of("n1").name.empty(), "every node has a zone");
  accepted(ib::make_plan(wishes, {}));
  return true;
}

Strings agent_file_seeds() {
  return {source_file("tests/unit/formats/1/state.json"),
          source_file("tests/unit/formats/1/catalog.json")};
}

// A file that cannot be parsed is moved away.
bool run_agent_file(const std::string& input) {
  const Path catalog = put("catalog.json", input);
  const bool is_catalog = accepted(agent::load_catalog(catalog)) && path_exists(catalog);
  const Path file = put("state.json", input);
  const auto state = agent::load_node_state(file, "boot");
  if (!accepted(state) || !path_exists(file)) return is_catalog;
  put("state.json", agent::stored_form(*state));
  require(agent::load_node_state(file, "boot") && path_exists(file), "a state reads as stored");
  return true;
}

Strings backup_seeds() {
  std::string bytes;
  rpc::BackupWriter writer([&](std::string_view piece) {
    bytes += piece;
    return Result<>();
  });
  Sha256 digest;
  digest.add("image");
  const Path file = put("database", "");
  SQLite::Database database(file.native(), SQLite::OPEN_READWRITE);
  database.exec("PRAGMA page_size = 512");
  rpc::migrate(database);
  must(writer.add_database(must(read_file(file)), from_unix_ms(1000)));
  must(writer.add_image(digest.finish(), must(open_file(put("image", "image"), O_RDONLY))));
  must(writer.finish());
  return {bytes};
}

bool run_backup(const std::string& input) {
  const auto summary = rpc::read_backup(put("backup", input));
  require(!summary || summary->size == input.size(), "all of a backup is read");
  return accepted(summary);
}

Strings moment_seeds() { return {"90m", "2026-01-31", "2026-01-31T12:00:59"}; }

bool run_moment(const std::string& input) {
  const auto moment = cli::parse_moment(input);
  require(!moment || *moment >= WallTime(), "no time is before 1970");
  return accepted(moment);
}

Strings call_seeds() {
  Strings seeds;
  for (const local::MethodName& method : local::kMethods) {
    if (method.callers == local::Callers::root && ::geteuid() != 0) continue;
    const Json body{{"job", 1}};
    seeds.push_back(to_text({{"version", kLocalProtocolVersion},
                             {"call", contains(method.name, '.') ? "named" : method.name},
                             {"name", method.name},
                             {"job", 1},
                             {"budget_ms", 100},
                             {"body", body}}));
  }
  return seeds;
}

agent::LocalHandlers idle_handlers() {
  agent::LocalHandlers handlers;
  for (const local::MethodName& method : local::kMethods) {
    handlers.add(method.name, [](const Json& body, agent::LocalCall&) -> Result<Json> {
      return TRY(decode<local::JobRequest>(body));
    });
  }
  return handlers;
}

bool run_call(const std::string& input) {
  static const Path path = put("agent.sock", "");
  static const agent::LocalServer server(must(LocalListener::listen(path)), idle_handlers(),
                                         [](JobId, uid_t) { return Result<>(); });
  if (::geteuid() != 0) std::this_thread::sleep_for(agent::RateLimiter::kInterval);
  Fd socket(::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  std::ranges::copy(path.native(), address.sun_path);
  require(::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0,
          "the agent listens");
  ::send(socket.get(), input.data(), input.size(), MSG_NOSIGNAL);
  LocalConnection agent(std::move(socket));
  const Instant deadline = now() + 1min;
  const bool answered = accepted(agent.receive(deadline)) && accepted(agent.receive(deadline));
  require(now() < deadline, "every call gets an answer");
  return answered;
}

}  // namespace

Targets daemon_targets() {
  return {{"agent_toml", agent_toml_seeds, run_agent_toml},
          {"manager_toml", manager_toml_seeds, run_manager_toml},
          {"agent_file", agent_file_seeds, run_agent_file},
          {"backup", backup_seeds, run_backup},
          {"moment", moment_seeds, run_moment},
          {"agent_socket", call_seeds, run_call}};
}

}  // namespace davit::fuzz
