davit_tests(ckpt-cluster-tests LABEL cluster SOURCES jobs_test.cpp programs_test.cpp unchanged.cpp
            unchanged_faults_test.cpp unchanged_jobs_test.cpp
            LINK davit_cluster_fixture)
davit_test_program(ckpt-threads SOURCES threads.c LINK Threads::Threads)
add_library(die-at MODULE die_at.c)
target_compile_definitions(die-at PRIVATE _GNU_SOURCE)
set_target_properties(die-at PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(ckpt-cluster-tests card-probe ckpt-edit ckpt-threads die-at product)
