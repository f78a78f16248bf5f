/* Multi-level checkpoint/restart: the API of LLNL's SCR 3.1 and of the DEEP-ER project.
 *
 * Each call returns SCR_SUCCESS or SCR_FAILURE, and says on standard error why it failed. Calls
 * that are out of order abort the job. All are collective over MPI_COMM_WORLD, except for
 * SCR_Route_file and SCR_Get_version. Buffers for names hold SCR_MAX_FILENAME characters. */
#ifndef SCR_H
#define SCR_H

/* NOLINTBEGIN */
#define SCR_MAJOR_VERSION "3"
#define SCR_MINOR_VERSION "1"
#define SCR_PATCH_VERSION "0"
#define SCR_VERSION "v3.1.0"

#define SCR_SUCCESS (0)
/* Programs for SCR 3, which lacks it, define it themselves, and in this form. */
#ifndef SCR_FAILURE
#define SCR_FAILURE (!SCR_SUCCESS)
#endif
#define SCR_MAX_FILENAME 1024

#define SCR_FLAG_NONE (0)
#define SCR_FLAG_CHECKPOINT (1) /* A run can restart from it. */
#define SCR_FLAG_OUTPUT (2)     /* It must reach the prefix. */

#define SCR_MODE_DEFAULT (1)
#define SCR_MODE_PIO (2)    /* Flush checkpoints into a few container files. */
#define SCR_MODE_BEEGFS (4) /* Add this if nodes share caches. */

#ifdef __cplusplus
extern "C" {
#endif

/* After MPI_Init. Call it as SCR_Init() for SCR's behaviour, or as SCR_Init(mode) for DEEP-ER's. */
int SCR_Init(void);
/* What SCR_Init(mode) stands for. Mode 0 is SCR_MODE_DEFAULT. */
int SCR_Init_mode(int mode);
/* Before MPI_Finalize. */
int SCR_Finalize(void);

/* "KEY=VALUE" sets and "KEY=" unsets, before SCR_Init; both return NULL. "KEY" and "CKPT=0 KEY"
 * return the value, which the caller frees, or NULL. */
const char* SCR_Config(const char* config);
const char* SCR_Configf(const char* format, ...);

/* Gives the path under which this rank is to write or read the file `name`. */
int SCR_Route_file(const char* name, char* file);

/* `name` may be NULL. If any rank passes 0 for `valid`, ask again for an older checkpoint. */
int SCR_Have_restart(int* flag, char* name);
int SCR_Start_restart(char* name);
int SCR_Complete_restart(int valid);

/* If any rank passes 0 for `valid`, the dataset is discarded. */
int SCR_Start_output(const char* name, int flags);
int SCR_Complete_output(int valid);
int SCR_Start_checkpoint(void);
int SCR_Complete_checkpoint(int valid);

int SCR_Need_checkpoint(int* flag);
int SCR_Should_exit(int* flag);

/* Chooses the checkpoint that SCR_Have_restart offers, or says that the application has restarted
 * from it by itself. Later checkpoints are no longer offered. */
int SCR_Current(const char* name);
/* Both forget a dataset. SCR_Delete also removes its files. */
int SCR_Drop(const char* name);
int SCR_Delete(const char* name);

char* SCR_Get_version(void);

/* The spellings in DEEP-ER's report. */
int SCR_Need_Checkpoint(int* flag);
int SCR_Start_Checkpoint(void);
int SCR_Complete_Checkpoint(int valid);
int SCR_Route_Filename(const char* name, char* file);

#ifdef __cplusplus
}
extern "C++" inline int SCR_Init(int mode) { return SCR_Init_mode(mode); }
#elif defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L
/* The text of the arguments is empty just if there is none. The list supplies a 0 in that case. */
#define SCR_Init(...) \
  (sizeof(#__VA_ARGS__) == 1 ? (SCR_Init)() : SCR_Init_mode(((int[2]){0, __VA_ARGS__})[1]))
#endif
/* NOLINTEND */

#endif
