// formats/N holds files as version N wrote them. They never change: every later release opens them.

#include <gmock/gmock.h>

#include "agent/state/node_state.h"
#include "daemon/fpga/catalog.h"
#include "daemon/fpga/operations.h"
#include "daemon/store/backup.h"
#include "daemon/store/drain_tables.h"
#include "daemon/store/event_log.h"
#include "daemon/usage/usage_store.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

class FormatOne : public testing::Test {
 protected:
  // A copy, since opening may migrate a file or set it aside.
  FormatOne() {
    std::filesystem::copy(source_dir() / "tests/unit/formats/1", folder.path(),
                          std::filesystem::copy_options::recursive);
  }
  Scratch folder;
};

TEST_F(FormatOne, TheAgentsStateOpensWhole) {
  const agent::NodeState state = must(agent::load_node_state(folder / "state.json", "boot"));
  ASSERT_EQ(state.cards.size(), 2);
  EXPECT_TRUE(state.cards[0].in_use());
  EXPECT_EQ(state.cards[0].lease->image->firmware.text(), "vadd@1");
  EXPECT_EQ(state.cards[1].drain, "fan");
  EXPECT_EQ(state.outbox.at(0).kind, "card_faulty");
  EXPECT_EQ(must(agent::load_catalog(folder / "catalog.json")).images.size(), 3);
}

TEST_F(FormatOne, ARunningJobsFilesOpenWhole) {
  const RunDir run_dir(folder.path());
  const JobFile job = must(run_dir.read_job(JobId{1}));
  EXPECT_EQ(job.cards, Strings{must(run_dir.read_node()).cards.at(0).bdf});
  EXPECT_EQ(std::tuple(job.firmware.text(), job.service_level), std::tuple("vadd@1", 1));
}

TEST(FormatFour, TheManagersDatabaseOpensWhole) {
  const Scratch folder;
  SQLite::Database((folder / "db").native(), SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE)
      .exec(must(read_file(source_dir() / "tests/unit/formats/4/davit.sql")));
  const auto database = must(manager::Database::open(folder / "db"));
  const SystemClock clock;
  manager::NodeRegistry registry(*database, clock);
  must(registry.load());
  EXPECT_EQ(must(registry.card({"n1", 0})).job, 1);
  EXPECT_EQ(must(manager::Catalog(*database, folder.path()).list()).size(), 3);
  EXPECT_EQ(must(node_drains(*database)).at(0).reason, "cables");
  EXPECT_EQ(must(card_drains(*database, "n1")).begin()->second, "fan");
  const auto orders = must(manager::Operations(*database, registry).orders_for("n1"));
  ASSERT_EQ(orders.size(), 1);
  EXPECT_EQ(orders.begin()->second.firmware.text(), "matmul@1");
  EXPECT_EQ(must(list_events(*database, {.job = JobId{1}, .limit = 9})).size(), 2);
}

TEST(FormatFour, ABackupWithItsDatabaseOpensWhole) {
  const Scratch folder;
  must(make_folder(folder / "store/images"));
  must(manager::restore_backup(source_dir() / "tests/unit/formats/4/davit.backup", folder / "store",
                               /*force=*/false));
  const auto database = must(manager::Database::open(folder / "store/davit.db"));
  manager::Catalog catalog(*database, folder / "store/images");
  EXPECT_EQ(must(catalog.list()).at(0).limits.accounts, Strings{"optics"});
  EXPECT_EQ(must(catalog.open_all()).size(), 1);
  EXPECT_EQ(must(card_drains(*database, "n1")).begin()->second, "fan");
  EXPECT_EQ(must(sum_usage(*database, {})).at(0).usage.setup_ms, 162);
  EXPECT_EQ(SQLite::Database((folder / "store/davit.db").native())
                .execAndGet("SELECT key FROM documents WHERE part = 'pki.revoked'")
                .getString(),
            "dd87ba1318d6c6ae");
}

}  // namespace
}  // namespace davit::test
