#include <gmock/gmock.h>

#include "common/os/subprocess.h"
#include "tests/support/scratch.h"

namespace davit::test {
namespace {

TEST(OutsideData, EveryListedFileIsThereWithItsChecksum) {
  SKIP_WITHOUT_OUTSIDE_DATA();
  const Finished checked =
      must(run_command({{"env", "--chdir", outside_data(), "sha256sum", "--check", "--strict",
                         "--quiet", source_dir() / "tests/data/outside.sha256"}},
                       now() + 5min));
  EXPECT_EQ(checked.status, 0) << checked.out << checked.err;
}

}  // namespace
}  // namespace davit::test
