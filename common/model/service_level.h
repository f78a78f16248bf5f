#pragma once

#include <array>

namespace davit {

// The variables by which a job's libraries learn its InfiniBand service level.
inline constexpr std::array kServiceLevelVariables{
    "DAVIT_IB_SL",
    "UCX_IB_SL",
    "OMPI_MCA_btl_openib_ib_service_level",
    "MV2_DEFAULT_SERVICE_LEVEL",
    "MVP_DEFAULT_SERVICE_LEVEL",
    "HFI_SL",
    "PSM3_NIC_SL",
    "FI_OPX_SL",
    "NCCL_IB_SL",
    "NVSHMEM_IB_SL",
    "MC_IB_SL",
};

// And its type of service: the byte of the IP header by which RoCE's switches choose a queue.
inline constexpr std::array kTypeOfServiceVariables{
    "DAVIT_IB_TOS", "UCX_IB_TRAFFIC_CLASS", "NCCL_IB_TC", "NVSHMEM_IB_TRAFFIC_CLASS", "MC_IB_TC",
};

// That of a class which names none. Adapters take the top three bits for the Ethernet priority, so
// SL n has priority n modulo 8, and each SL a DSCP of its own.
constexpr int default_tos(int sl) { return (sl % 8) << 5 | (sl / 8) << 4; }

}  // namespace davit
