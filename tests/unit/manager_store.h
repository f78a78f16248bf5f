#pragma once

#include <gmock/gmock.h>

#include "daemon/fpga/catalog.h"
#include "daemon/nodes/node_registry.h"
#include "sim/image_builder.h"
#include "tests/support/fakes.h"
#include "tests/support/scratch.h"

namespace davit::test {

// A manager's database, catalog and nodes, and no daemon around them.
class ManagerStore : public testing::Test {
 protected:
  std::string upload(const sim::ImageRecipe& recipe) {
    const std::string bytes = must(sim::build_image(recipe));
    Sha256 hash;
    hash.add(bytes);
    manager::Upload staged = must(catalog.begin_upload());
    must(staged.append(bytes));
    return must(catalog.finish_upload(std::move(staged), hash.finish())).digest;
  }
  Result<manager::Catalog::Added> add(const char* id, const Strings& digests) {
    return catalog.add({must(FirmwareId::parse(id)), digests});
  }
  static manager::Report report(std::uint64_t epoch = 1, const std::vector<Event>& events = {}) {
    return {
        .node =
            {.name = "n1",
             .cards = {{.bdf = "0000:3b:00.1", .shell = {"s", {"a", "b"}}, .job = 7, .loads = 3}}},
        .heartbeat = 1h,
        .event_epoch = epoch,
        .events = events};
  }

  Scratch scratch;
  std::unique_ptr<manager::Database> database = must(manager::Database::open(scratch / "db"));
  manager::Catalog catalog{*database, scratch.path()};
  SkippingClock clock;
  manager::NodeRegistry registry{*database, clock};
};

}  // namespace davit::test
