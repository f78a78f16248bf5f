davit_tests(ib-qos-cluster-tests LABEL cluster
            SOURCES classes_test.cpp enforcement_test.cpp marking_test.cpp
            LINK davit_cluster_fixture davit_private_fabric)
add_dependencies(ib-qos-cluster-tests card-probe)
