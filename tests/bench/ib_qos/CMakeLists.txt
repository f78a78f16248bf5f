davit_test_program(qos-verify-bench SOURCES verify_bench.cpp LINK davit_sim_fabric davit_test_support)
