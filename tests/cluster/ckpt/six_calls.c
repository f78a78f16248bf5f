/* A program in DEEP-ER's style, which is both C and C++. It counts to 5, and with an argument it
 * dies at 3. */
#include <mpi.h>
#include <scr.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  int rank = 0;
  int count = 0;
  char name[32];
  char path[SCR_MAX_FILENAME];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  snprintf(name, sizeof name, "count.%d", rank);
  if (SCR_Init(SCR_MODE_PIO | SCR_MODE_BEEGFS) != SCR_SUCCESS) return 1;

  if (SCR_Route_Filename(name, path) == SCR_SUCCESS) {
    FILE* file = fopen(path, "rb");
    if (!file || fread(&count, sizeof count, 1, file) != 1) return 1;
    fclose(file);
  }
  if (rank == 0) printf("from %d\n", count);
  fflush(stdout);
  while (++count <= 5) {
    int due = 0;
    SCR_Need_Checkpoint(&due);
    if (!due) continue;
    SCR_Start_Checkpoint();
    FILE* file = SCR_Route_file(name, path) == SCR_SUCCESS ? fopen(path, "wb") : NULL;
    SCR_Complete_Checkpoint(file && fwrite(&count, sizeof count, 1, file) == 1 &&
                            fclose(file) == 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (count == 3 && argc > 1) _exit(3);
  }
  SCR_Finalize();
  return MPI_Finalize();
}
