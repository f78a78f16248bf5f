file(GLOB sources CONFIGURE_DEPENDS *.cpp)
davit_tests(fpga-tests LABEL unit SOURCES ${sources} LINK davit_fpga_state davit_sim_fpga davit_sim)
add_dependencies(fpga-tests davit)
