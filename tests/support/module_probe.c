/* module-probe MODULE...: asks for each through libdavit, and prints a line for each answer. */
#include <stdio.h>

#include "fpga/client/davit.h"

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    struct davit_answer* answer = NULL;
    const int status = davit_request_module(argv[i], NULL, &answer);
    printf("%s: %d %s %s %s%s\n", argv[i], status, davit_answer_get(answer, "way"),
           davit_answer_get(answer, "firmware"), davit_answer_get(answer, "slot"),
           davit_answer_get(answer, "message"));
    davit_answer_free(answer);
  }
  return 0;
}
