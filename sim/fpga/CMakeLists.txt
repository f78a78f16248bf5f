davit_library(davit_sim_fpga
  SOURCES config_engine.cpp counter.cpp counter_files.cpp fabric.cpp jtag_controller.cpp silicon.cpp
          xvc_server.cpp
  LINK davit_common)
# Real bitstreams go through it bit by bit.
target_compile_options(davit_sim_fpga PRIVATE -O2)

davit_program(davit-sim-fpga INTO ${DAVIT_PRIVATE_DIR} SOURCES main.cpp LINK davit_sim_fpga)
davit_part(davit-sandbox SOURCES part.cpp LINK davit_sim davit_sim_fpga davit_fpga_state)
add_dependencies(davit-sandbox davit-sim-fpga)

if(DAVIT_CKPT)
  davit_program(davit-example-counter INTO ${DAVIT_PRIVATE_DIR} SOURCES example_counter.cpp
                LINK davit-scr xrt)
  set_target_properties(davit-example-counter PROPERTIES BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../davit-scr;$ORIGIN/../lib/davit-scr;${CMAKE_INSTALL_RPATH}")
  add_dependencies(davit-sandbox davit-example-counter)
endif()
