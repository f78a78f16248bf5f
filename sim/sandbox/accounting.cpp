#include "sim/sandbox/accounting.h"

namespace davit::sim {
namespace {

Path database_folder(const Sandbox& sandbox) { return sandbox.dir / "accounting"; }
Path database_socket(const Sandbox& sandbox) { return database_folder(sandbox) / "socket"; }

// Root comes in through the socket, and nobody else at all.
Strings mariadb_command(const Sandbox& sandbox, const char* program, const Strings& options) {
  Strings command{program,
                  "--no-defaults",
                  "--user=root",
                  "--datadir=" + database_folder(sandbox).native(),
                  "--innodb-log-file-size=16M",
                  "--innodb-flush-method=nosync"};
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

// Whether the daemon says so from now on.
std::function<bool()> will_log(const Path& log, std::string words) {
  return [log, words = std::move(words), start = read_file(log).value_or("").size()] {
    return read_file(log).value_or("").find(words, start) != std::string::npos;
  };
}

}  // namespace

Strings accounting_settings(const Sandbox& sandbox) {
  return {"AccountingStorageType=accounting_storage/slurmdbd", "AccountingStorageHost=127.0.0.1",
          fmt::format("AccountingStoragePort={}", sandbox.slurmdbd_port()),
          "AccountingStoragePass=" + sandbox.run("munge.sock").native(),
          "AccountingStorageTRES=gres/fpga"};
}

Result<> prepare_accounting(const Sandbox& sandbox) {
  TRY(output_of({mariadb_command(sandbox, "mariadb-install-db", {"--skip-test-db", "--force"})},
                now() + 2min));
  // slurmdbd would create it, but MariaDB 11.8's client gives no results once a connect has failed.
  TRY(make_folder(database_folder(sandbox) / "slurm_acct_db"));
  return replace_file(
      sandbox.etc("slurmdbd.conf"),
      fmt::format(R"(AuthType=auth/munge
AuthInfo=socket={dir}/run/munge.sock
DbdHost={head}
DbdPort={port}
SlurmUser=root
PidFile={dir}/accounting/slurmdbd.pid
LogFile=/dev/null
StorageType=accounting_storage/mysql
StorageHost=localhost
StorageUser=root
)",
                  fmt::arg("dir", sandbox.dir.native()), fmt::arg("head", kHeadHost),
                  fmt::arg("port", sandbox.slurmdbd_port())),
      0600);
}

std::vector<Daemon> accounting_daemons(const Sandbox& sandbox) {
  if (!sandbox.with_accounting) return {};
  const std::string socket = database_socket(sandbox);
  return {{"mariadb",
           kHeadHost,
           {mariadb_command(sandbox, "mariadbd", {"--skip-networking", "--socket=" + socket})},
           will_log(sandbox.log("mariadb"), "ready for connections")},
          {"slurmdbd",
           kHeadHost,
           {{"slurmdbd", "-D"},
            {"MYSQL_UNIX_PORT=" + socket,
             "LD_PRELOAD=" + sandbox.library("davit-sim-loopback.so").native()}},
           will_log(sandbox.log("slurmdbd"), "slurmdbd version")}};
}

}  // namespace davit::sim
