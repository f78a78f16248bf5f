// Prints what reaches libibverbs and librdmacm. Soft-RoCE has no SL on the wire to look at.
#include <infiniband/verbs.h>
#include <stdio.h>

static void print(const char* what, const struct ibv_ah_attr* address) {
  printf("%s %d/%d ", what, address->sl, address->grh.traffic_class);
}

int ibv_modify_qp(struct ibv_qp* qp, struct ibv_qp_attr* attr, int attr_mask) {
  (void)qp;
  print((attr_mask & IBV_QP_AV) != 0 ? "qp" : "unused", &attr->ah_attr);
  if ((attr_mask & IBV_QP_ALT_PATH) != 0) print("alternate", &attr->alt_ah_attr);
  return 7;
}

struct ibv_ah* ibv_create_ah(struct ibv_pd* pd, struct ibv_ah_attr* attr) {
  (void)pd;
  print(!attr->is_global ? "local" : attr->grh.dgid.raw[0] == 0xff ? "multicast" : "global", attr);
  return NULL;
}

int rdma_set_option(void* id, int level, int name, void* value, size_t size) {
  (void)id;
  printf("option %d.%d.%zu=%d ", level, name, size, *(unsigned char*)value);
  return 0;
}

int rdma_resolve_route(void* id, int timeout_ms) {
  (void)id;
  printf("route %d ", timeout_ms);
  return 8;
}
