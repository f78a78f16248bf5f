/* Asks Davit for a module on a card, from inside a running program. Link with -ldavit. */
#ifndef DAVIT_H
#define DAVIT_H

#ifdef __cplusplus
extern "C" {
#endif

enum {
  DAVIT_OK = 0,
  DAVIT_NEEDS_REBOOT = 1,   /* Only a firmware for another shell has the module. */
  DAVIT_UNKNOWN_MODULE = 2, /* No firmware that this user may use has it. */
  DAVIT_NO_CARD = 3,        /* The job has no such card. */
  DAVIT_UNAVAILABLE = 4,    /* The agent is down or all cards are taken. Try again later. */
  DAVIT_FAILED = 5
};

struct davit_answer; /* NOLINT(readability-identifier-naming): C's spelling. */

/* Brings `module` onto the job's card `bdf`, or device 0 if `bdf` is NULL, and waits for that.
 * Close the card first, since its whole image may be replaced. Returns one of the values above.
 * Unless `answer` is NULL it gets the details, also after a failure. Thread-safe. */
int davit_request_module(const char* module, const char* bdf, struct davit_answer** answer);

/* "message" after a failure. Otherwise "bdf", "firmware", "image", "files", "slot", and "way",
 * which is "loaded", "slot" or "image". Anything else is "". Valid until the answer is freed. */
const char* davit_answer_get(const struct davit_answer* answer, const char* key);

void davit_answer_free(struct davit_answer* answer);

#ifdef __cplusplus
}
#endif

#endif
