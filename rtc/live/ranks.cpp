#include "rtc/live/ranks.h"

#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <mpi.h>

#include <map>
#include <numeric>

#include "common/text.h"
#include "rtc/core/buffer.h"

namespace davit::rtc {
namespace {

enum Tag { kLoopTag, kTextTag };

// After an error the request counts as never done, so that a dead rank is just a silent one.
bool is_done(MPI_Request& request) {
  int done = 0;
  return MPI_Test(&request, &done, MPI_STATUS_IGNORE) == MPI_SUCCESS && done != 0;
}

bool started_as_several() {
  const auto several = [](const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr && parse_integer<int>(value) > 1;
  };
  return several("OMPI_COMM_WORLD_SIZE") || several("PMI_SIZE") ||
         (std::getenv("PMIX_RANK") != nullptr && several("SLURM_STEP_NUM_TASKS"));
}

Shard part_in(MPI_Comm group) {
  Shard part;
  MPI_Comm_rank(group, &part.index);
  MPI_Comm_size(group, &part.count);
  return part;
}

}  // namespace

class MpiChannel final : public Channel {
 public:
  MpiChannel(int peer, std::size_t floats_out, std::size_t floats_in)
      : peer_(peer),
        next_(kHead + sizeof(float) * floats_out),
        leaving_(next_.size()),
        coming_(kHead + sizeof(float) * floats_in),
        newest_(coming_.size()) {
    listen();
  }

  void post(const Note& note, std::span<const float> first,
            std::span<const float> second) override {
    *next_.as<Note>() = note;
    std::ranges::copy(second, std::ranges::copy(first, floats(next_)).out);
    waiting_ = true;
    flush();
  }

  bool poll() override {
    flush();
    bool any = false;
    // A failed receive leaves no request behind, which must not pass for a finished one.
    while (receiving_ != MPI_REQUEST_NULL && is_done(receiving_)) {
      std::swap(coming_, newest_);
      listen();
      any = true;
    }
    return any;
  }

  const Note& note() const override { return *newest_.as<Note>(); }
  std::span<const float> values() const override {
    return {floats(newest_), (newest_.size() - kHead) / sizeof(float)};
  }

  void hang_up() {
    if (receiving_ != MPI_REQUEST_NULL) MPI_Cancel(&receiving_);
    for (MPI_Request* request : {&receiving_, &sending_}) {
      if (*request != MPI_REQUEST_NULL) MPI_Request_free(request);
    }
  }

 private:
  static constexpr std::size_t kHead = 64;
  static_assert(sizeof(Note) <= kHead);
  static float* floats(const Buffer& message) {
    return reinterpret_cast<float*>(message.as<char>() + kHead);
  }

  void listen() {
    MPI_Irecv(coming_.data(), static_cast<int>(coming_.size()), MPI_BYTE, peer_, kLoopTag,
              MPI_COMM_WORLD, &receiving_);
  }
  void flush() {
    if (!is_done(sending_) || !waiting_) return;
    std::swap(next_, leaving_);
    waiting_ = false;
    MPI_Isend(leaving_.data(), static_cast<int>(leaving_.size()), MPI_BYTE, peer_, kLoopTag,
              MPI_COMM_WORLD, &sending_);
  }

  int peer_;
  Buffer next_, leaving_, coming_, newest_;
  bool waiting_ = false;
  MPI_Request sending_ = MPI_REQUEST_NULL;
  MPI_Request receiving_ = MPI_REQUEST_NULL;
};

struct Ranks::State {
  struct Text {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;
  };
  std::map<int, Text> leaving;
  std::vector<std::unique_ptr<MpiChannel>> channels;
};

Ranks::Ranks() : state_(std::make_unique<State>()) {}
Ranks::Ranks(Ranks&& other) noexcept = default;
Ranks::~Ranks() = default;

Result<Ranks> Ranks::join() {
  Ranks ranks;
  if (!started_as_several()) return ranks;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
  if (provided < MPI_THREAD_MULTIPLE) return fail("this MPI library lacks MPI_THREAD_MULTIPLE");
  ranks.all_ = part_in(MPI_COMM_WORLD);
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
  ranks.on_host_ = part_in(host);
  MPI_Comm_free(&host);
  return ranks;
}

std::vector<int> Ranks::peers() const {
  std::vector<int> ranks(leads() ? all_.count - 1 : 1);
  std::iota(ranks.begin(), ranks.end(), leads() ? 1 : 0);
  return ranks;
}

std::vector<Channel*> Ranks::open_channels(int actuators) {
  // From here on, an error must not end the process: it has a mirror to make safe first.
  if (all_.count > 1) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    // Since MPI 4, this one gets the errors that belong to no communicator.
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  }
  std::vector<Channel*> channels;
  for (const int peer : peers()) {
    state_->channels.push_back(std::make_unique<MpiChannel>(peer, (leads() ? 3 : 1) * actuators,
                                                            (leads() ? 1 : 3) * actuators));
    channels.push_back(state_->channels.back().get());
  }
  return channels;
}

void Ranks::tell(int rank, std::string text) {
  State::Text& leaving = state_->leaving[rank];
  if (!is_done(leaving.request)) return;
  leaving.bytes = std::move(text);
  MPI_Isend(leaving.bytes.data(), static_cast<int>(leaving.bytes.size()), MPI_BYTE, rank, kTextTag,
            MPI_COMM_WORLD, &leaving.request);
}

std::optional<std::string> Ranks::hear(int rank) {
  int any = 0;
  MPI_Status status{};
  if (MPI_Iprobe(rank, kTextTag, MPI_COMM_WORLD, &any, &status) != MPI_SUCCESS || any == 0)
    return {};
  int size = 0;
  MPI_Get_count(&status, MPI_BYTE, &size);
  std::string text(size, '\0');
  MPI_Recv(text.data(), size, MPI_BYTE, rank, kTextTag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  return text;
}

Result<> Ranks::agree(const Result<>& own) const {
  if (all_.count == 1) return own;
  int first = own ? all_.count : all_.index;
  MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, MPI_COMM_WORLD);
  if (first == all_.count) return {};
  std::array<char, 2048> message{};
  if (!own) own.error().message.copy(message.data(), message.size() - 1);
  MPI_Bcast(message.data(), message.size(), MPI_CHAR, first, MPI_COMM_WORLD);
  return fail("rank {}: {}", first, message.data());
}

std::vector<float> Ranks::gather(std::span<const float> own) const {
  if (all_.count == 1) return {own.begin(), own.end()};
  const auto size = static_cast<int>(own.size());
  std::vector<int> sizes(all_.count);
  MPI_Gather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, 0, MPI_COMM_WORLD);
  std::vector<int> starts(all_.count);
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
  std::vector<float> values(starts.back() + sizes.back());
  MPI_Gatherv(own.data(), size, MPI_FLOAT, values.data(), sizes.data(), starts.data(), MPI_FLOAT, 0,
              MPI_COMM_WORLD);
  return values;
}

void Ranks::spread(std::span<float> values) const {
  if (all_.count == 1) return;
  MPI_Bcast(values.data(), static_cast<int>(values.size()), MPI_FLOAT, 0, MPI_COMM_WORLD);
}

void Ranks::leave() {
  if (all_.count == 1) return;
  for (const auto& channel : state_->channels) channel->hang_up();
  for (auto& [rank, text] : state_->leaving) {
    if (text.request != MPI_REQUEST_NULL) MPI_Request_free(&text.request);
  }
  MPI_Finalize();
}

}  // namespace davit::rtc
