davit_test_program(rtc-pack-bench SOURCES pack_bench.cpp LINK davit_sim_large_telescope)
