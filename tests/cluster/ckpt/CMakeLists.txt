davit_tests(ckpt-cluster-tests LABEL cluster SOURCES jobs_test.cpp programs_test.cpp
            LINK davit_cluster_fixture)
add_dependencies(ckpt-cluster-tests card-probe product)
