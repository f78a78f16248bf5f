#include "tests/unit/ckpt/fake_job.h"

#include <fcntl.h>

#include <condition_variable>
#include <deque>
#include <thread>

#include "ckpt/store/cache.h"

namespace davit::ckpt::testing {
namespace {

namespace fs = std::filesystem;

struct PostOffice {
  std::mutex mutex;
  std::map<int, std::condition_variable> arrived;
  std::map<std::pair<int, int>, std::deque<std::string>> queues;
  std::string failure;  // Of any rank. The others must then stop waiting.
};

class ThreadTransport : public StarTransport {
 public:
  ThreadTransport(PostOffice& office, int self, int size)
      : office_(office), self_(self), size_(size) {}
  int self() const override { return self_; }
  int size() const override { return size_; }

  Result<> exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    std::unique_lock lock(office_.mutex);
    for (const auto& [peer, bytes] : sends) {
      office_.queues[{self_, peer}].emplace_back(bytes.data(), bytes.size());
      office_.arrived[peer].notify_one();
    }
    for (const auto& [peer, bytes] : receives) {
      auto& queue = office_.queues[{peer, self_}];
      office_.arrived[self_].wait(lock, [&] { return !queue.empty() || !office_.failure.empty(); });
      if (queue.empty()) return fail(ErrorKind::unavailable, "another rank has failed");
      if (queue[0].size() != bytes.size()) throw std::runtime_error("the ranks are out of step");
      queue[0].copy(bytes.data(), bytes.size());
      queue.pop_front();
    }
    return {};
  }

 private:
  PostOffice& office_;
  int self_;
  int size_;
};

}  // namespace

std::string content_of(int step, int rank, std::size_t file, std::size_t size) {
  // A period that is prime, so that no two blocks or chunks are alike.
  constexpr std::size_t kPeriod = 1009;
  std::string bytes;
  for (int word = 0; bytes.size() < kPeriod; ++word) {
    bytes += pack(checksum(fmt::format("{} {} {} {}", step, rank, file, word)));
  }
  bytes.resize(kPeriod);
  while (bytes.size() < size) bytes += bytes;
  bytes.resize(size);
  return bytes;
}

bool write_file(const Path& path, std::string_view bytes) {
  const auto fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0640);
  return fd && write_all(*fd, bytes);
}

void put_file(const Path& path, std::string_view bytes) {
  must(make_user_folder(path.parent_path()));
  must(replace_file(path, bytes));
}

std::vector<Path> files_under(const Path& folder) {
  std::vector<Path> files;
  if (!path_exists(folder)) return files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Strings flushed_names(const Prefix& prefix) {
  Strings names;
  for (const Summary& summary : prefix.summaries()) names.push_back(summary.dataset.name);
  return names;
}

void flip_bit(const Path& file, std::size_t offset) {
  std::string bytes = must(read_file(file));
  bytes.at(offset) ^= 0x10;
  must(write_in_place(file, bytes));
}

std::string Rank::file_name(int step, std::size_t file) const {
  return fmt::format("step.{}/rank{}.{}", same_names_ ? 0 : step, rank_, file);
}

Result<> Rank::checkpoint(int step, bool is_checkpoint, bool is_output) const {
  TRY(session_.start_output(fmt::format("step.{}", step), is_checkpoint, is_output));
  bool valid = true;
  for (std::size_t file = 0; file < shape_[rank_].size(); ++file) {
    const auto path = route(file_name(step, file));
    valid = valid && path && write_file(*path, content_of(step, rank_, file, shape_[rank_][file]));
  }
  return session_.complete_output(valid);
}

int Rank::restart() const {
  if (!must(session_.have_restart())) return 0;
  const int step = parse_integer<int>(must(session_.start_restart()).substr(5)).value();
  for (std::size_t file = 0; file < shape_[rank_].size(); ++file) {
    const Path path = must(route(file_name(step, file)));
    if (must(read_file(path)) != content_of(step, rank_, file, shape_[rank_][file])) {
      throw std::runtime_error("wrong bytes in " + path.native());
    }
  }
  must(session_.complete_restart(true));
  return step;
}

FakeJob::FakeJob(std::string rank_hosts, Environment given)
    : hosts(std::move(rank_hosts)), settings(std::move(given)) {
  // In memory, since on a disk the many renames take ten times as long as all else.
  std::string scratch = "/dev/shm/davit-test-XXXXXX";
  if (::mkdtemp(scratch.data()) == nullptr) throw std::runtime_error("cannot create " + scratch);
  scratch_ = scratch;
  settings.try_emplace("SCR_SYSTEM_CONF_FILE", "/dev/null");
  settings.try_emplace("SCR_FLUSH", "0");
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) shape.push_back({1000 + (rank * 37)});
  must(make_user_folder(prefix()));
}

Path FakeJob::cache(char host) const { return cache_path(base(host), "none", prefix()); }

Result<> FakeJob::try_run(const std::function<void(Rank&)>& body) {
  said_.clear();
  PostOffice office;
  Result<> opened;
  const auto be_rank = [&](int number) {
    const char host = hosts[number];
    Environment environment = settings;
    if (names_cache) {
      environment["SCR_CACHE_BASE"] = base(cache_of.contains(host) ? cache_of.at(host) : host);
    }
    ThreadTransport transport(office, number, static_cast<int>(hosts.size()));
    const auto say = [this](const std::string& message) { said_ += message + "\n"; };
    try {
      auto session = Session::open(
          transport,
          {std::string(1, host), environment, {}, prefix(), say, agent(host), system_root()}, mode);
      if (number == 0) opened = outcome_of(session);
      if (!session) return;
      Rank rank(**session, number, prefix(), shape, same_names);
      body(rank);
    } catch (const std::exception& error) {
      const std::scoped_lock lock(office.mutex);
      if (office.failure.empty()) office.failure = fmt::format("rank {}: {}", number, error.what());
      for (auto& [rank, arrived] : office.arrived) arrived.notify_all();
    }
  };
  std::vector<std::jthread> ranks;
  ranks.reserve(hosts.size());
  for (int number = 0; number < std::ssize(hosts); ++number) ranks.emplace_back(be_rank, number);
  ranks.clear();
  if (!office.failure.empty()) throw std::runtime_error(office.failure + "\n" + said_);
  return opened;
}

void FakeJob::checkpoint(const std::vector<int>& steps) {
  run([&](Rank& rank) {
    for (const int step : steps) must(rank.checkpoint(step));
  });
}

int FakeJob::restart() {
  int step = -1;
  run([&](Rank& rank) {
    const int mine = rank.restart();
    if (rank.number() == 0) step = mine;
  });
  return step;
}

void FakeJob::remember() const {
  remove_tree(scratch_ / "kept");
  fs::copy(root(), scratch_ / "kept", fs::copy_options::recursive);
}

void FakeJob::recall() const {
  remove_tree(root());
  fs::copy(scratch_ / "kept", root(), fs::copy_options::recursive);
}

}  // namespace davit::ckpt::testing
