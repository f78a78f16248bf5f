/* Heat flows along a rod that is divided among the ranks. It shows all that a solver needs of
 * scr.h.
 *
 *   davit-example-heat STEPS [CELLS_A_RANK [MILLISECONDS_A_STEP]]
 *
 * The result is the same, bit for bit, however often the job is interrupted. */
#include <inttypes.h>
#include <mpi.h>
#include <scr.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
  int rank;
  int ranks;
  long step;
  size_t cells;
  double* heat; /* With a neighbour's cell at each end. */
} Rod;

static void start_afresh(Rod* rod) {
  rod->step = 0;
  for (size_t i = 1; i <= rod->cells; ++i) {
    rod->heat[i] = (double)((rod->rank * rod->cells + i) * 7919 % 1000);
  }
}

static void advance(Rod* rod) {
  const int left = (rod->rank + rod->ranks - 1) % rod->ranks;
  const int right = (rod->rank + 1) % rod->ranks;
  double* heat = rod->heat;
  MPI_Sendrecv(&heat[1], 1, MPI_DOUBLE, left, 0, &heat[rod->cells + 1], 1, MPI_DOUBLE, right, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  MPI_Sendrecv(&heat[rod->cells], 1, MPI_DOUBLE, right, 1, &heat[0], 1, MPI_DOUBLE, left, 1,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  double before = heat[0];
  for (size_t i = 1; i <= rod->cells; ++i) {
    const double here = heat[i];
    heat[i] += 0.1 * (before - 2 * here + heat[i + 1]);
    before = here;
  }
  ++rod->step;
}

/* The application names a file under the prefix, and the library says where to open it. */
static FILE* open_routed(const Rod* rod, const char* checkpoint, const char* mode) {
  const char* prefix = getenv("SCR_PREFIX");
  char name[3 * SCR_MAX_FILENAME];
  char path[SCR_MAX_FILENAME];
  snprintf(name, sizeof name, "%s/%s/rod.%d", prefix ? prefix : ".", checkpoint, rod->rank);
  return SCR_Route_file(name, path) == SCR_SUCCESS ? fopen(path, mode) : NULL;
}

static void checkpoint(const Rod* rod) {
  char name[SCR_MAX_FILENAME];
  snprintf(name, sizeof name, "heat.%ld", rod->step);
  if (SCR_Start_output(name, SCR_FLAG_CHECKPOINT) != SCR_SUCCESS) return;
  FILE* file = open_routed(rod, name, "wb");
  int valid = file && fwrite(&rod->step, sizeof rod->step, 1, file) == 1 &&
              fwrite(&rod->heat[1], sizeof(double), rod->cells, file) == rod->cells;
  if (file && fclose(file) != 0) valid = 0;
  if (SCR_Complete_output(valid) == SCR_SUCCESS && rod->rank == 0) {
    printf("checkpoint at %ld\n", rod->step);
  }
}

/* If any rank cannot read a checkpoint, the library offers the one before. */
static int restart(Rod* rod) {
  int offered = 0;
  char name[SCR_MAX_FILENAME];
  while (SCR_Have_restart(&offered, name) == SCR_SUCCESS && offered) {
    SCR_Start_restart(name);
    FILE* file = open_routed(rod, name, "rb");
    const int valid = file && fread(&rod->step, sizeof rod->step, 1, file) == 1 &&
                      fread(&rod->heat[1], sizeof(double), rod->cells, file) == rod->cells;
    if (file) fclose(file);
    if (SCR_Complete_restart(valid) == SCR_SUCCESS) return 1;
  }
  return 0;
}

static void print_result(const Rod* rod) {
  uint64_t digest = rod->rank;
  for (size_t i = 1; i <= rod->cells; ++i) {
    uint64_t bits = 0;
    memcpy(&bits, &rod->heat[i], sizeof bits);
    digest = digest * 1000003 + bits;
  }
  MPI_Allreduce(MPI_IN_PLACE, &digest, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  if (rod->rank == 0) printf("result %016" PRIx64 "\n", digest);
}

int main(int argc, char** argv) {
  const long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
  const long cells = argc > 2 ? strtol(argv[2], NULL, 10) : 100000;
  const long pause = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
  double* heat = steps > 0 && cells > 0 && pause >= 0 ? calloc(cells + 2, sizeof(double)) : NULL;
  if (!heat) {
    fprintf(stderr, "usage: %s STEPS [CELLS_A_RANK [MILLISECONDS_A_STEP]]\n", argv[0]);
    return 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  Rod rod = {.cells = cells, .heat = heat};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rod.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &rod.ranks);
  SCR_Config("SCR_CHECKPOINT_INTERVAL=10"); /* The environment overrides this. */
  if (SCR_Init() != SCR_SUCCESS) MPI_Abort(MPI_COMM_WORLD, 1);

  if (!restart(&rod)) start_afresh(&rod);
  if (rod.step > 0 && rod.rank == 0) printf("resumed at %ld\n", rod.step);
  for (int leave = 0; rod.step < steps && !leave; SCR_Should_exit(&leave)) {
    advance(&rod);
    usleep((useconds_t)pause * 1000);
    int due = 0;
    SCR_Need_checkpoint(&due);
    if (due) checkpoint(&rod);
  }
  if (rod.step >= steps) print_result(&rod);
  if (rod.step < steps && rod.rank == 0) printf("stopped at %ld\n", rod.step);

  const int status = SCR_Finalize();
  MPI_Finalize();
  free(heat);
  return status;
}
