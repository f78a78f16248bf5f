davit_tests(rtc-cluster-tests LABEL cluster
            SOURCES closed_loop_test.cpp job_test.cpp program_test.cpp telescope.cpp
            LINK davit_sim_large_telescope davit_cluster_fixture davit_sim_optics)
add_dependencies(rtc-cluster-tests card-probe product)
