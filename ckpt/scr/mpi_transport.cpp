#include "ckpt/scr/mpi_transport.h"

#include <climits>

namespace davit::ckpt {

MpiTransport::MpiTransport() {
  MPI_Comm_dup(MPI_COMM_WORLD, &world_);
  // MPI offers no way on after a rank is lost, so no call here returns an error.
  MPI_Comm_set_errhandler(world_, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(world_, &self_);
  MPI_Comm_size(world_, &size_);
}

MpiTransport::~MpiTransport() { MPI_Comm_free(&world_); }

Result<> MpiTransport::exchange(std::span<const Message> sends, std::span<const Message> receives) {
  std::vector<MPI_Request> requests(sends.size() + receives.size());
  MPI_Request* request = requests.data();
  for (const auto& [peer, bytes] : receives) {
    MPI_Irecv(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, world_, request++);
  }
  for (const auto& [peer, bytes] : sends) {
    MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, peer, 0, world_, request++);
  }
  MPI_Waitall(static_cast<int>(requests.size()), requests.data(), MPI_STATUSES_IGNORE);
  return {};
}

Result<Strings> MpiTransport::all_gather(const std::string& mine) {
  const int length = static_cast<int>(std::min<std::size_t>(mine.size(), INT_MAX));
  std::vector<int> lengths(size_);
  MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, world_);
  std::vector<int> offsets;
  std::int64_t total = 0;
  for (const int each : lengths) {
    offsets.push_back(static_cast<int>(total));
    total += each;
  }
  if (total >= INT_MAX) return fail("the ranks' lists of files exceed 2 GiB in all");

  std::string joined(total, '\0');
  MPI_Allgatherv(mine.data(), length, MPI_BYTE, joined.data(), lengths.data(), offsets.data(),
                 MPI_BYTE, world_);
  Strings all;
  for (int rank = 0; rank < size_; ++rank)
    all.push_back(joined.substr(offsets[rank], lengths[rank]));
  return all;
}

Result<std::uint64_t> MpiTransport::maximum(std::uint64_t mine) {
  MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_UINT64_T, MPI_MAX, world_);
  return mine;
}

}  // namespace davit::ckpt
