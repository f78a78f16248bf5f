#include "common/model/launch_files.h"

#include <cstdlib>

#include "common/model/launch_json.h"

namespace davit {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeFile::Card, bdf, devices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NodeFile, cards, prolog_limit_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StepFile, error, cards, tasks)

namespace {

constexpr int kLaunchFileVersion = 1;

template <class Content>
Result<Content> read_or_empty(const Path& path) {
  auto content = read_versioned_as<Content>(path, kLaunchFileVersion);
  if (!content && content.error().kind == ErrorKind::not_found) return Content{};
  return content;
}

}  // namespace

RunDir RunDir::from_environment() {
  const char* given = std::getenv("DAVIT_RUN_DIR");
  return RunDir(given != nullptr && *given != '\0' ? given : kDefaultRunDir);
}

Result<NodeFile> RunDir::read_node() const { return read_or_empty<NodeFile>(path_ / "node.json"); }

Result<JobFile> RunDir::read_job(JobId job) const { return read_or_empty<JobFile>(job_path(job)); }

std::vector<JobId> RunDir::jobs() const {
  std::vector<JobId> found;
  for (const Path& file : list_folder(path_ / "jobs")) {
    const auto id = parse_integer<std::uint32_t>(file.stem().native());
    if (id && file == job_path(JobId{*id})) found.push_back(JobId{*id});
  }
  return found;
}

Result<> RunDir::write_node(const NodeFile& node) const {
  return write_versioned(path_ / "node.json", kLaunchFileVersion, node);
}

Result<> RunDir::write_job(JobId job, const JobFile& content) const {
  const Path path = job_path(job);
  TRY(make_folder(path.parent_path()));
  return write_versioned(path, kLaunchFileVersion, content);
}

Result<StepFile> RunDir::read_step(StepId step) const {
  return read_versioned_as<StepFile>(tasks(step.text()) / "step.json", kLaunchFileVersion);
}

Result<> RunDir::write_step(StepId step, const StepFile& content) const {
  TRY(make_folder(tasks(step.text())));
  return write_versioned(tasks(step.text()) / "step.json", kLaunchFileVersion, content);
}

void RunDir::remove_job(JobId job) const { remove_file(job_path(job)); }

Duration RunDir::hook_budget(Duration wish) const {
  const auto node = read_node();
  return within_limit(wish, Duration(node ? node->prolog_limit_ms : 0));
}

Path RunDir::job_path(JobId job) const {
  return path_ / "jobs" / fmt::format("{}.json", number(job));
}

Duration within_limit(Duration wish, Duration limit) {
  if (limit == Duration::zero()) return wish;
  return std::min(wish, limit - std::min<Duration>(limit / 4, 5s));
}

}  // namespace davit
