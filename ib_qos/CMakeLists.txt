pkg_check_modules(rdma REQUIRED IMPORTED_TARGET libibumad libibmad libibverbs)

davit_library(davit_ib_qos
  SOURCES arbiter.cpp check.cpp check_lines.cpp check_uses.cpp classes.cpp fabric_call.cpp
          finding.cpp json.cpp opensm_conf.cpp plan.cpp reports.cpp survey.cpp tables.cpp
          weights.cpp fabric/local_port.cpp fabric/opensm.cpp fabric/opensm_options.cpp
          site/own_rules.cpp site/partitions.cpp site/path_rules.cpp site/policy.cpp
          site/policy_tokens.cpp site/site_files.cpp
  LINK davit_common)

davit_program(davit-fabric INTO ${DAVIT_PRIVATE_DIR} PACKAGE davit-agent
  SOURCES fabric/change.cpp fabric/discovery.cpp fabric/fence.cpp fabric/mad.cpp
          fabric/main.cpp fabric/own_ports.cpp fabric/path_queries.cpp fabric/policy_change.cpp
          fabric/port_tables.cpp
  LINK davit_ib_qos PkgConfig::rdma)

add_subdirectory(preload)

if(MPI_C_FOUND)
  davit_program(davit-qos-probe INTO ${DAVIT_PRIVATE_DIR} SOURCES probe_main.cpp
                LINK davit_common MPI::MPI_C)
  target_compile_definitions(davit-qos-probe PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
endif()
