davit_program(davit-sim-fpga INTO ${DAVIT_PRIVATE_DIR} SOURCES main.cpp LINK davit_sim_fpga)
davit_domain(davit-sandbox SOURCES domain.cpp LINK davit_sim davit_sim_fpga)
add_dependencies(davit-sandbox davit-sim-fpga)

if(DAVIT_CKPT)
  davit_program(davit-example-counter INTO ${DAVIT_PRIVATE_DIR} SOURCES example_counter.cpp
                LINK davit-scr xrt)
  set_target_properties(davit-example-counter PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../davit-scr;$ORIGIN/../lib/davit-scr;${CMAKE_INSTALL_RPATH}")
  add_dependencies(davit-sandbox davit-example-counter)
endif()
