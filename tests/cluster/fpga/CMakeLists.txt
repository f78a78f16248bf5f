file(GLOB sources CONFIGURE_DEPENDS *.cpp)
davit_tests(fpga-cluster-tests LABEL cluster SOURCES ${sources}
            LINK davit_cluster_fixture davit_sim_fpga)
add_dependencies(fpga-cluster-tests card-probe)
