#pragma once

#include <gtest/gtest.h>

#include "agent/fpga/cards.h"
#include "common/sha256.h"
#include "sim/image_builder.h"
#include "tests/support/fakes.h"
#include "tests/support/scratch.h"

namespace davit::test {

// A node with two cards and a catalog, and no daemon around them.
class FakeNode : public testing::Test {
 protected:
  FakeNode() { must(make_folder(scratch / "images")); }

  // It becomes the current version. Its one kernel is named as `id` is, without the @.
  agent::CatalogEntry add_firmware(const std::string& id, const Strings& modules = {},
                                   const Limits& limits = {}) {
    std::string kernel = id;
    std::erase(kernel, '@');
    const Path file =
        scratch.write("source/" + id, must(sim::build_image({.design = "vadd", .kernel = kernel})));
    agent::CatalogEntry entry{must(FirmwareId::parse(id)),
                              must(digest_of_file(file)),
                              {"davit_sim_base_1"},
                              true,
                              {},
                              limits};
    for (const std::string& module : modules) entry.contents.modules.push_back({module});
    std::filesystem::rename(file, scratch / "source" / entry.digest);
    std::vector<agent::CatalogEntry> entries = catalog.entries();
    for (agent::CatalogEntry& older : entries)
      older.current &= older.firmware.name != entry.firmware.name;
    entries.push_back(entry);
    catalog.replace({entries});
    return entry;
  }

  Result<> fetch(const std::string& digest, StagedFile& into, Instant /*deadline*/) const {
    downloads.pass();
    return into.append(TRY(read_file(scratch / "source" / digest)));
  }

  fpga::Card card(int index) const { return store.card(index).value(); }
  Strings card_log(int index) const { return driver.cards.at(index).log.get(); }

  Scratch scratch;
  SkippingClock clock;
  FakeDriver driver;
  FakeBatch batch;
  Gate downloads;
  Shared<agent::Settings> settings{
      {.fixed = {.node = "n1", .state_dir = scratch.path(), .run_dir = scratch.path()},
       .cards = {.reference_images = {}, .wipe_images = {}}}};
  RunDir run_dir{scratch.path()};
  agent::NodeStore store{
      {.boot_id = "boot"}, scratch / "state.json", run_dir, [](const Path&, auto) {
        return Result<>();
      }};
  agent::Catalog catalog{scratch / "catalog.json", {}};
};

}  // namespace davit::test
