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
};

}  // namespace davit
