// Preloaded, this ends the first process of a pid namespace at its DIE_AT'th step that changes a
// file or a process. The kernel then kills all the others, as after any SIGKILL.
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

static void step(void) {
  static int steps = 0;
  const char* last = getenv("DIE_AT");
  if (gettid() == 1 && last != NULL && ++steps == strtol(last, NULL, 10)) _exit(99);
}

// None of them takes more than six words.
#define COUNT(name)                                                                   \
  long counted_##name(long a, long b, long c, long d, long e, long f) __asm__(#name); \
  long counted_##name(long a, long b, long c, long d, long e, long f) {               \
    long (*next)(long, long, long, long, long, long) = NULL;                          \
    *(void**)&next = dlsym(RTLD_NEXT, #name);                                         \
    step();                                                                           \
    return next(a, b, c, d, e, f);                                                    \
  }

COUNT(fdatasync)
COUNT(ftruncate)
COUNT(kill)
COUNT(posix_spawnp)
COUNT(rename)
COUNT(unlink)
COUNT(write)
