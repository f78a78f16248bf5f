// davit-qos-probe MILLISECONDS SL...: the MPI program behind `davit qos probe`.
// Ranks 2N and 2N+1 are the sender and the receiver of flow N.
#include <mpi.h>

#include <cstdlib>
#include <thread>

#include "common/clock.h"
#include "common/model/service_level.h"
#include "common/os/files.h"
#include "common/text.h"

namespace davit::ib {
namespace {

constexpr int kMessageBytes = 4 << 20;  // As in the RECIPE report.
constexpr int kWindow = 4;
constexpr int kMoreTag = 0;
constexpr int kLastTag = 1;

// MPI reads the variables as it starts, so the rank has to come from the launcher.
std::optional<std::size_t> rank_before_start() {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const char* value = std::getenv(name)) return parse_integer<std::size_t>(value);
  }
  return std::nullopt;
}

bool has_active_infiniband() {
  return std::ranges::any_of(expand_glob("/sys/class/infiniband/*/ports/*"), [](const Path& port) {
    return read_file(port / "link_layer").value_or("").starts_with("InfiniBand") &&
           read_file(port / "state").value_or("").starts_with("4:");
  });
}

// One end of a flow. The sender's clock ends each measurement, and only its figures count.
class FlowEnd {
 public:
  FlowEnd(int rank, double seconds) : peer_(rank ^ 1), sends_(rank % 2 == 0), seconds_(seconds) {}

  // In MB/s. Only what arrives in time counts, since later the other flows have stopped.
  double stream() {
    const double start = MPI_Wtime();
    double rate = 0;
    for (int rounds = 1, tag = kMoreTag; tag == kMoreTag; ++rounds) {
      std::array<MPI_Request, kWindow> requests{};
      for (int i = 0; i < kWindow; ++i) {
        char* message = &buffer_[static_cast<std::size_t>(i) * kMessageBytes];
        if (sends_) {
          MPI_Isend(message, kMessageBytes, MPI_BYTE, peer_, 2, MPI_COMM_WORLD, &requests.at(i));
        } else {
          MPI_Irecv(message, kMessageBytes, MPI_BYTE, peer_, 2, MPI_COMM_WORLD, &requests.at(i));
        }
      }
      MPI_Waitall(kWindow, requests.data(), MPI_STATUSES_IGNORE);
      tag = round_trip(start);
      if (tag == kMoreTag || rounds == 1) {
        rate = 1e-6 * rounds * kWindow * kMessageBytes / (MPI_Wtime() - start);
      }
    }
    return rate;
  }

  // The mean of half a round trip, in microseconds.
  double ping() {
    const double start = MPI_Wtime();
    int trips = 1;
    while (round_trip(start) == kMoreTag) ++trips;
    return 1e6 * (MPI_Wtime() - start) / trips / 2;
  }

 private:
  int round_trip(double start) const {
    std::array<char, 8> word{};
    MPI_Status status{};
    if (sends_) {
      const int tag = MPI_Wtime() - start < seconds_ ? kMoreTag : kLastTag;
      MPI_Send(word.data(), word.size(), MPI_BYTE, peer_, tag, MPI_COMM_WORLD);
    }
    MPI_Recv(word.data(), word.size(), MPI_BYTE, peer_, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
    if (!sends_)
      MPI_Send(word.data(), word.size(), MPI_BYTE, peer_, status.MPI_TAG, MPI_COMM_WORLD);
    return status.MPI_TAG;
  }

  int peer_;
  bool sends_;
  double seconds_;
  std::vector<char> buffer_ = std::vector<char>(std::size_t{kWindow} * kMessageBytes, 1);
};

// A rank that has nothing to do must not take a processor from one that has.
void meet_quietly() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(200us);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

std::string transport_of(int rank) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> own{};
  std::array<char, MPI_MAX_PROCESSOR_NAME> peer{};
  int length = 0;
  MPI_Get_processor_name(own.data(), &length);
  MPI_Sendrecv(own.data(), own.size(), MPI_CHAR, rank ^ 1, 0, peer.data(), peer.size(), MPI_CHAR,
               rank ^ 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  int worst = own == peer ? 2 : has_active_infiniband() ? 0 : 1;
  MPI_Allreduce(MPI_IN_PLACE, &worst, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  return std::array{"InfiniBand", "another network", "shared memory"}.at(worst);
}

// All of `flows` stream; then each in turn measures its latency while the others go on.
void run_scenario(FlowEnd& end, int rank, const std::vector<int>& flows, Strings& rows) {
  const int own = rank / 2;
  const bool takes_part = contains(flows, own);
  std::array<double, 2> figures{};
  meet_quietly();
  if (takes_part) figures[0] = end.stream();
  for (const int pinging : flows) {
    meet_quietly();
    if (own == pinging) figures[1] = end.ping();
    if (own != pinging && takes_part) end.stream();
  }
  meet_quietly();
  for (const int flow : flows) {
    std::array<double, 2> senders = figures;
    MPI_Bcast(senders.data(), 2, MPI_DOUBLE, 2 * flow, MPI_COMM_WORLD);
    rows.push_back(fmt::format(R"({{"flows":[{}],"flow":{},"megabytes":{},"latency_us":{}}})",
                               fmt::join(flows, ","), flow, senders[0], senders[1]));
  }
}

void run_experiment(int flow_count, double seconds) {
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const std::string transport = transport_of(rank);
  FlowEnd(rank, 0).stream();  // Connects the pair.
  FlowEnd end(rank, seconds);
  Strings rows;
  for (int flow = 0; flow < flow_count; ++flow) run_scenario(end, rank, {flow}, rows);
  for (std::vector<int> flows{0}; std::ssize(flows) < flow_count;) {
    flows.push_back(flows.back() + 1);
    run_scenario(end, rank, flows, rows);
  }
  if (rank == 0) fmt::print("{{\"transport\":\"{}\",\"rows\":[{}]}}\n", transport, join(rows, ","));
}

}  // namespace
}  // namespace davit::ib

int main(int argc, char** argv) try {
  using namespace davit;
  const Strings levels(argv + std::min(argc, 2), argv + argc);
  const auto milliseconds = parse_integer<int>(argc > 1 ? argv[1] : "");
  const auto rank = ib::rank_before_start();
  if (!milliseconds || !rank || *rank / 2 >= levels.size()) {
    std::fputs("davit-qos-probe is run through mpiexec by: davit qos probe\n", stderr);
    return 2;
  }
  for (const char* name : kServiceLevelVariables) ::setenv(name, levels[*rank / 2].c_str(), 1);
  MPI_Init(&argc, &argv);
  int size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (size != 2 * std::ssize(levels)) {
    std::fputs("mpiexec is not of the MPI that davit-qos-probe was built with\n", stderr);
    MPI_Abort(MPI_COMM_WORLD, 1);
  }
  ib::run_experiment(size / 2, *milliseconds / 1000.0);
  MPI_Finalize();
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
