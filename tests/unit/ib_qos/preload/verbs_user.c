// A program, or a plugin, that asks for SL 3 and traffic class 4 everywhere.
#include <infiniband/verbs.h>
#include <stdio.h>

int rdma_resolve_route(void* id, int timeout_ms);

int main(void) {
  struct ibv_ah_attr address = {.sl = 3, .grh.traffic_class = 4, .is_global = 1};
  struct ibv_qp_attr attr = {.ah_attr = address, .alt_ah_attr = address};
  int results = ibv_modify_qp(NULL, &attr, IBV_QP_AV | IBV_QP_ALT_PATH);
  results += ibv_modify_qp(NULL, &attr, IBV_QP_STATE);
  ibv_create_ah(NULL, &address);
  address.grh.dgid.raw[0] = 0xff;
  ibv_create_ah(NULL, &address);
  address.is_global = 0;
  ibv_create_ah(NULL, &address);
  results += rdma_resolve_route(NULL, 500);
  printf("results %d own %d %d", results, attr.ah_attr.sl, address.sl);
  return fflush(stdout);
}
