/* Uses only scr.h, so it runs on LLNL's library too. compare.sh drives it.
 *
 *   ckpt-bench write MIB COUNT PAUSE   with so many seconds after each checkpoint
 *   ckpt-bench restore MIB COUNT
 *
 * Times run from a barrier to a barrier. The first two checkpoints fill the cache, and do not
 * count. With $BENCH_FSYNC the program syncs its file. The memory that it adds shows only with
 * $BENCH_COLD. */
#include <fcntl.h>
#include <mpi.h>
#include <scr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { kWarmUps = 2 };
enum { kMebibyte = 1 << 20, kBufferMebibytes = 16, kWords = kBufferMebibytes * kMebibyte / 8 };

typedef struct {
  int rank;
  long mebibytes;
  unsigned long* buffer;
} Load;

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "ckpt-bench: cannot %s\n", what);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static double together(void) {
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Wtime();
}

/* The buffer is written over and over, so that the library's memory shows. No two MiB are alike. */
static const void* mebibyte_of(const Load* load, long step, long index) {
  unsigned long* start = load->buffer + (index % kBufferMebibytes * (kMebibyte / 8));
  start[0] = step;
  start[1] = index;
  return start;
}

static void write_file(const Load* load, const char* path, long step) {
  const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
  for (long i = 0; i < load->mebibytes; ++i) {
    require(write(fd, mebibyte_of(load, step, i), kMebibyte) == kMebibyte, "write");
  }
  require(!getenv("BENCH_FSYNC") || fsync(fd) == 0, "sync");
  require(close(fd) == 0, "close");
}

static void route(const Load* load, long step, char* path) {
  char name[SCR_MAX_FILENAME];
  snprintf(name, sizeof name, "step.%ld/rank.%d", step, load->rank);
  require(SCR_Route_file(name, path) == SCR_SUCCESS, "route");
}

/* A virtual machine may give free pages back to its host, and then the first write to one takes
 * several times as long. This frees pages that have just been used. */
static void warm_free_memory(const Load* load) {
  const size_t bytes = (size_t)load->mebibytes * 2 * kMebibyte;
  char* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(memory != MAP_FAILED, "get memory");
  madvise(memory, bytes, MADV_HUGEPAGE);
  for (size_t at = 0; at < bytes; at += 4096) memory[at] = 1;
  munmap(memory, bytes);
}

static double time_checkpoints(const Load* load, long count, double pause, double* writing) {
  double total = 0;
  for (long step = 1; step <= count; ++step) {
    char name[SCR_MAX_FILENAME];
    char path[SCR_MAX_FILENAME];
    snprintf(name, sizeof name, "step.%ld", step);
    const double begin = together();
    require(SCR_Start_output(name, SCR_FLAG_CHECKPOINT) == SCR_SUCCESS, "start");
    route(load, step, path);
    const double started = together();
    write_file(load, path, step);
    const double written = together();
    require(SCR_Complete_output(1) == SCR_SUCCESS, "complete");
    const double blocked = together() - begin;
    if (step > kWarmUps) {
      total += blocked;
      *writing += (written - started) / (double)(count - kWarmUps);
    }
    if (!getenv("BENCH_COLD")) warm_free_memory(load);
    const double left = begin + blocked + pause - MPI_Wtime();
    if (left > 0 && step < count) usleep((useconds_t)(1e6 * left));
  }
  return total / (double)(count - kWarmUps);
}

static void check_restart(const Load* load, long step) {
  int offered = 0;
  char path[SCR_MAX_FILENAME];
  require(SCR_Have_restart(&offered, path) == SCR_SUCCESS && offered, "find a checkpoint");
  require(SCR_Start_restart(path) == SCR_SUCCESS, "start the restart");
  route(load, step, path);
  static char found[kMebibyte];
  const int fd = open(path, O_RDONLY);
  for (long i = 0; i < load->mebibytes; ++i) {
    require(read(fd, found, kMebibyte) == kMebibyte &&
                memcmp(found, mebibyte_of(load, step, i), kMebibyte) == 0,
            "read the same bytes back");
  }
  close(fd);
  require(SCR_Complete_restart(1) == SCR_SUCCESS, "complete the restart");
}

static long peak_kibibytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  require(argc >= 4, "run without arguments");
  static unsigned long buffer[kWords];
  Load load = {.mebibytes = strtol(argv[2], NULL, 10), .buffer = buffer};
  MPI_Comm_rank(MPI_COMM_WORLD, &load.rank);
  for (unsigned long i = 0; i < kWords; ++i)
    buffer[i] = (i + 1) * (2 * load.rank + 1) * 0x9e3779b97f4a7c15;
  const long count = strtol(argv[3], NULL, 10);
  const int writing = strcmp(argv[1], "write") == 0 && argc == 5;

  const long before = peak_kibibytes();
  const double begin = together();
  require(SCR_Init() == SCR_SUCCESS, "initialize");
  if (!writing) check_restart(&load, count);
  double own_write = 0;
  const double seconds = writing ? time_checkpoints(&load, count, strtod(argv[4], NULL), &own_write)
                                 : together() - begin;
  require(SCR_Finalize() == SCR_SUCCESS, "finalize");

  long grown = peak_kibibytes() - before;
  MPI_Allreduce(MPI_IN_PLACE, &grown, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  if (load.rank == 0) {
    printf("%s %.4f %.4f %.1f\n", argv[1], seconds, own_write, (double)grown / 1024);
  }
  return MPI_Finalize();
}
