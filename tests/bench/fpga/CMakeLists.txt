davit_test_program(card-state-bench SOURCES card_state_bench.cpp
                   LINK davit_fpga_state davit_sim_fpga davit_sim davit_test_support)
add_dependencies(card-state-bench davit)
