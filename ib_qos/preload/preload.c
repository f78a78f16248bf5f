// davit-ib-preload.so puts a program's queue pairs, address handles and rdma_cm routes in the class
// that DAVIT_IB_SL and DAVIT_IB_TOS name. It is in every process of a job, so it links only libc,
// and does nothing until the program calls one of these functions. None is on the data path.
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <rdma/rdma_user_cm.h>
#include <stdlib.h>

struct rdma_cm_id;

typedef struct {
  const char* file;
  const char* version;
} Library;

static const Library verbs = {"libibverbs.so.1", "IBVERBS_1.1"};
static const Library rdma_cm = {"librdmacm.so.1", "RDMACM_1.0"};

// -1 unless the variable holds a number up to `most`.
static int setting(const char* name, int most) {
  const char* text = getenv(name);
  if (text == NULL || *text == '\0') return -1;
  int value = 0;
  for (; *text >= '0' && *text <= '9' && value <= most; ++text) value = 10 * value + (*text - '0');
  return *text == '\0' && value <= most ? value : -1;
}

static int service_level(void) {
  return setting("DAVIT_IB_PRELOAD", 1) == 0 ? -1 : setting("DAVIT_IB_SL", 15);
}

static int type_of_service(void) {
  return setting("DAVIT_IB_PRELOAD", 1) == 0 ? -1 : setting("DAVIT_IB_TOS", 255);
}

// In a file that is loaded already, or in one that it needs.
static void* find_in(const char* file, const Library* library, const char* name) {
  void* handle = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == NULL) return NULL;
  void* function = dlvsym(handle, name, library->version);
  dlclose(handle);
  Dl_info found;
  Dl_info own;
  const int is_own = dladdr(function, &found) != 0 && dladdr(library, &own) != 0 &&
                     found.dli_fbase == own.dli_fbase;
  return is_own ? NULL : function;
}

// The function that `caller` would have reached without this file. Plugins and Python's modules
// load their libraries privately, some under another name, and may unload them; so it is never
// cached.
static void* find_real(const Library* library, const char* name, const void* caller) {
  const int saved_errno = errno;
  void* function = dlvsym(RTLD_NEXT, name, library->version);
  Dl_info place;
  if (function == NULL && dladdr(caller, &place) != 0) {
    function = find_in(place.dli_fname, library, name);
  }
  if (function == NULL) function = find_in(library->file, library, name);
  errno = function == NULL ? ENOSYS : saved_errno;
  return function;
}

#define REAL(library, name) \
  ((__typeof__(name)*)find_real(&(library), #name, __builtin_return_address(0)))

static void mark(struct ibv_ah_attr* address) {
  // A multicast group has the SL and the traffic class that it was made with.
  if (address->is_global && address->grh.dgid.raw[0] == 0xff) return;
  const int level = service_level();
  const int tos = type_of_service();
  if (level >= 0) address->sl = (uint8_t)level;
  if (tos >= 0 && address->is_global) address->grh.traffic_class = (uint8_t)tos;
}

// librdmacm calls this too, at both ends of a connection.
int ibv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask) {
  const __auto_type real = REAL(verbs, ibv_modify_qp);
  if (real == NULL) return ENOSYS;
  if ((attr_mask & (IBV_QP_AV | IBV_QP_ALT_PATH)) == 0) return real(qp, attr, attr_mask);
  struct ibv_qp_attr marked = *attr;
  if ((attr_mask & IBV_QP_AV) != 0) mark(&marked.ah_attr);
  if ((attr_mask & IBV_QP_ALT_PATH) != 0) mark(&marked.alt_ah_attr);
  return real(qp, &marked, attr_mask);
}

struct ibv_ah* ibv_create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr) {
  const __auto_type real = REAL(verbs, ibv_create_ah);
  if (real == NULL) return NULL;
  struct ibv_ah_attr marked = *attr;
  mark(&marked);
  return real(pd, &marked);
}

int rdma_set_option(struct rdma_cm_id* id, int level, int name, void* value, size_t size);

// The route's type of service goes to the far end, which need not be in the job.
int rdma_resolve_route(struct rdma_cm_id* id, int timeout_ms) {
  const __auto_type set_option = REAL(rdma_cm, rdma_set_option);
  const __auto_type real = REAL(rdma_cm, rdma_resolve_route);
  if (real == NULL) return -1;
  const int tos = type_of_service();
  if (tos >= 0 && set_option != NULL) {
    uint8_t byte = (uint8_t)tos;
    set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &byte, sizeof byte);
  }
  return real(id, timeout_ms);
}

// A program built with AddressSanitizer would otherwise refuse to start behind any preload.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): its name for this.
const char* __asan_default_options(void) { return "verify_asan_link_order=0"; }
