davit_library(davit_batch
  SOURCES constraint.cpp gres.cpp job_signal.cpp lone_host.cpp offer.cpp request.cpp schedule.cpp site_adapter.cpp
          site_adapter_output.cpp slurm.cpp slurm_quotas.cpp slurm_records.cpp
  LINK davit_common)
target_include_directories(davit_batch SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
target_link_libraries(davit_batch PRIVATE ${SLURM_LIBRARY})
