#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "common/os/subprocess.h"
#include "daemon/fpga/catalog_tables.h"
#include "daemon/settings.h"
#include "daemon/slurm/submit_snapshot.h"
#include "daemon/store/backup.h"
#include "daemon/store/drain_tables.h"
#include "tests/unit/manager_store.h"

namespace davit::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The first release's store, with the firmware of its sample backup.
class StoreFolder : public testing::Test {
 protected:
  StoreFolder() {
    must(make_folder(store / "images"));
    must(rpc::read_backup(sample, store));
  }

  void run_sql(const std::string& statements) const {
    SQLite::Database(file.native(), SQLite::OPEN_READWRITE).exec(statements);
  }
  void zero_first_page_of(const char* table) const {
    const std::int64_t page =
        SQLite::Database(file.native())
            .execAndGet(fmt::format("SELECT rootpage FROM sqlite_master WHERE name = '{}'", table))
            .getInt64();
    std::fstream(file).seekp((page - 1) * 4096) << std::string(4096, '\0');
  }
  // Of the files as they are, with right checksums.
  Path pack(bool with_images = true) const {
    std::string bytes;
    rpc::BackupWriter writer([&](std::string_view piece) {
      bytes += piece;
      return Result<>();
    });
    must(writer.add_database(must(read_file(file)), wall_now()));
    for (const Path& image : with_images ? list_folder(store / "images") : std::vector<Path>()) {
      must(writer.add_image(image.stem(), must(open_file(image, O_RDONLY))));
    }
    must(writer.finish());
    return scratch.write("backup", bytes);
  }

  Scratch scratch;
  const Path store = scratch / "store";
  const Path file = store / "davit.db";
  const Path sample = source_dir() / "tests/unit/formats/4/davit.backup";
};

TEST_F(StoreFolder, ADamagedEmptyOrMissingDatabaseIsRefusedWithTheWayToRestore) {
  const auto refusal = [](const char* cause) {
    return AllOf(HasSubstr(cause), HasSubstr("davitd --restore"));
  };
  zero_first_page_of("usage");
  EXPECT_THAT(error_of(manager::open_store(store)), refusal("damaged"));
  must(write_in_place(file, ""));
  EXPECT_THAT(error_of(manager::open_store(store)), refusal("it is empty"));
  remove_file(file);
  EXPECT_THAT(error_of(manager::open_store(store)), refusal("is missing"));
  must(manager::restore_backup(sample, store, /*force=*/true));
  EXPECT_TRUE(manager::open_store(store));
}

TEST_F(StoreFolder, ABackupThatWouldNotRestoreFailsItsCheck) {
  EXPECT_TRUE(rpc::read_backup(pack()));
  EXPECT_THAT(error_of(rpc::read_backup(pack(/*with_images=*/false))), HasSubstr("lacks image"));
  for (const char* contents :
       {R"({"files":{"a.elf":"abc"}})", R"({"modules":[{"digests":["abc"]}]})"}) {
    run_sql(fmt::format("UPDATE firmware SET contents = '{}'", contents));
    EXPECT_THAT(error_of(rpc::read_backup(pack())), HasSubstr("lacks image abc"));
  }
  run_sql("DROP TABLE steps");
  EXPECT_THAT(error_of(rpc::read_backup(pack())), HasSubstr("lacks steps."));
  zero_first_page_of("usage");
  EXPECT_THAT(error_of(rpc::read_backup(pack())), HasSubstr("damaged"));
}

TEST_F(StoreFolder, ARestoreKeepsLaterLimitsDrainsAndVersionNumbersDespiteABadPage) {
  run_sql(
      "UPDATE firmware_limits SET accounts = '', user_groups = 'radio'; "
      "INSERT INTO card_drains VALUES ('n2', '0000:3b:00.1', 'wrong sums'); "
      "INSERT INTO node_drains VALUES ('n2', 'cable', 0); UPDATE firmware SET version = '9'");
  zero_first_page_of("usage");
  must(manager::restore_backup(sample, store, /*force=*/true));
  const auto database = must(manager::open_store(store));
  const manager::Firmware firmware =
      must(manager::Catalog(*database, store / "images").list()).at(0);
  EXPECT_EQ(firmware.limits.text(), "group radio");
  EXPECT_EQ(must(card_drains(*database, "n2")).at("0000:3b:00.1"), "wrong sums");
  EXPECT_EQ(must(node_drains(*database)).back().reason, "cable");
  EXPECT_TRUE(must(database->transact([&](manager::Sql& sql) {
    return Result<bool>(removed_versions(sql, firmware.id.name).contains("9"));
  })));
}

TEST_F(StoreFolder, ARestoreOverAnEmptiedDatabaseTakesLaterLimitsFromTheSnapshot) {
  const auto firmware = [&] {
    const auto database = must(manager::open_store(store));
    return must(manager::Catalog(*database, store / "images").list()).at(0);
  };
  const Path snapshot = store / "../snapshot";
  must(replace_file(
      snapshot, fmt::format("davit-snapshot 1\nlimit {} group radio 7 ann\n", firmware().id.name)));
  must(write_in_place(file, ""));
  must(manager::restore_backup(sample, store, /*force=*/true, snapshot));
  EXPECT_EQ(firmware().limits.text(), "group radio");
}

TEST_F(StoreFolder, ARestoreOverAnEmptiedDatabaseTakesRemovedVersionsFromTheSnapshot) {
  const manager::RemovedVersions removed{{{"gone", "1"}, ""}, {{"gone", "2"}, "abc"}};
  const Path snapshot = store / "../snapshot";
  must(replace_file(snapshot, "davit-snapshot 1\n" + manager::bits_text({}, removed)));
  must(write_in_place(file, ""));
  must(manager::restore_backup(sample, store, /*force=*/true, snapshot));
  const auto database = must(manager::open_store(store));
  EXPECT_THAT(must(manager::Catalog(*database, store / "images").removed()),
              testing::IsSupersetOf(removed));
}

TEST_F(StoreFolder, TheMigrationKeepsTheCurrentVersionAndLearnsTheRemovedOnesFromTheEvents) {
  run_sql(
      "INSERT INTO firmware SELECT id + 1, name, '0.9', '', '', 0, '{}' FROM firmware; "
      "INSERT INTO images SELECT firmware + 1, digest, size, uuid, platform, '', '' FROM images; "
      "INSERT INTO events SELECT NULL, 0, 'info', 'firmware_removed', '', NULL, NULL, 'admin', "
      "'removed ' || name || '@7' FROM firmware LIMIT 1");
  const auto database = must(manager::open_store(store));
  manager::Catalog catalog(*database, store / "images");
  const auto versions = must(catalog.list());
  ASSERT_EQ(versions.size(), 2);
  EXPECT_TRUE(versions[1].current && !versions[0].current && !versions[0].staged);
  EXPECT_THAT(error_of(catalog.add({{versions[0].id.name, "7"}, {versions[0].images[0].digest}})),
              HasSubstr("was removed"));
}

TEST(ConfigurationCheck, EndsOnSigtermAndRefusesWhatWouldTakeAllMemory) {
  const Scratch scratch;
  const Path davitd = build_dir() / "bin/davitd";
  ASSERT_EQ(::mkfifo((scratch / "pipe").c_str(), 0600), 0);
  // Opening the pipe's other end waits until the check has opened this one.
  const std::string script = R"("$0" --check --config "$1" & exec 3>"$1"; kill $!; wait $!)";
  EXPECT_EQ(
      must(run_command({{"sh", "-c", script, davitd, scratch / "pipe"}}, now() + 1min)).status,
      128 + SIGTERM);

  std::string zones;
  for (int zone = 0; zone < 900; ++zone)
    zones += fmt::format("[[zone]]\nname = 'z{0}'\nnodes = 'z{0}n[1-60000]'\n", zone);
  EXPECT_THAT(error_of(manager::load_settings(scratch.write("zones.toml", zones))),
              HasSubstr("at most 100000 nodes"));
}

}  // namespace
}  // namespace davit::test
