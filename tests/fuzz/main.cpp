// davit-fuzz                          lists the targets
// davit-fuzz TARGET FOLDER [OPTIONS]  adds the seeds to FOLDER, and fuzzes with libFuzzer's options
// davit-fuzz TARGET FILE              runs one input again

#include "common/log.h"
#include "tests/fuzz/target.h"

namespace {
bool (*chosen)(const std::string&) = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming): these are libFuzzer's names.
extern "C" int LLVMFuzzerInitialize(int* count, char*** words) {
  using namespace davit;
  log::set_level(log::Level::error);
  const fuzz::Targets targets = fuzz::all_targets();
  if (*count == 1) {
    for (const fuzz::Target& target : targets) fmt::print("{}\n", target.name);
    std::exit(0);
  }
  const auto target = std::ranges::find(targets, (*words)[1], &fuzz::Target::name);
  if (target == targets.end() || *count < 3) {
    fmt::print(stderr, "Usage: davit-fuzz [TARGET FOLDER|FILE [OPTIONS]]\n");
    std::exit(2);
  }
  chosen = target->run;
  if (const Path corpus = (*words)[2]; is_directory(corpus)) {
    int number = 0;
    for (const std::string& seed : target->seeds()) {
      test::must(replace_file(corpus / fmt::format("seed-{}", ++number), seed));
    }
  }
  (*words)[1] = (*words)[0];
  ++*words;
  --*count;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* bytes, std::size_t size) {
  chosen({bytes, size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
