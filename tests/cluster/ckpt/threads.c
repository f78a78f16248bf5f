// Three threads take turns to print the numbers from 1 on, until the file "finish" appears.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

enum { kThreads = 3 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static int printed = 0;
static int finished = 0;

static void* take_turns(void* place) {
  pthread_mutex_lock(&lock);
  while (!finished) {
    if (printed % kThreads != *(int*)place) {
      pthread_cond_wait(&changed, &lock);
      continue;
    }
    printf("%d\n", ++printed);
    fflush(stdout);
    usleep(20000);
    finished = access("finish", F_OK) == 0;
    pthread_cond_broadcast(&changed);
  }
  pthread_mutex_unlock(&lock);
  return NULL;
}

int main(void) {
  FILE* starts = fopen("starts", "a");
  fputs("start\n", starts);
  fclose(starts);
  pthread_t threads[kThreads];
  int places[kThreads] = {0, 1, 2};
  for (int i = 0; i < kThreads; ++i) pthread_create(&threads[i], NULL, take_turns, &places[i]);
  for (int i = 0; i < kThreads; ++i) pthread_join(threads[i], NULL);
  printf("end %d\n", printed);
  return 0;
}
