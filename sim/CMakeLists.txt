davit_package(davit-sandbox)
# What the sandbox and the guest share.
davit_library(davit_sim_images SOURCES axlf.cpp card/designs.cpp device_tree.cpp image_builder.cpp
              LINK davit_common xrt_headers ${FDT_LIBRARY})
davit_library(davit_sim_fpga
  SOURCES fpga/config_engine.cpp fpga/counter.cpp fpga/counter_files.cpp fpga/counter_image.cpp
          fpga/fabric.cpp fpga/jtag_controller.cpp fpga/silicon.cpp fpga/xvc_server.cpp
  LINK davit_fpga_state davit_sim_images)
# Real bitstreams go through it bit by bit.
davit_optimize(davit_sim_fpga -O2)

davit_program(davit-example-vadd INTO ${DAVIT_PRIVATE_DIR} SOURCES examples/vadd.cpp LINK xrt)
if(DAVIT_TESTS)
  add_subdirectory(alveo)
endif()
if(NOT DAVIT_HAS_SANDBOX)
  return()
endif()

davit_module(davit-sim-card EXPORTS card/exports.map
  SOURCES card/designs.cpp card/hardware.cpp card/interpose.cpp card/xocl.cpp LINK xrt_headers)
target_include_directories(davit-sim-card SYSTEM PRIVATE ${XRT_IOCTL_DIR})
davit_module(davit-sim-host EXPORTS sandbox/host_view.map SOURCES sandbox/host_view.cpp)
davit_module(davit-sim-loopback EXPORTS sandbox/loopback.map SOURCES sandbox/loopback.cpp)
# The sanitized tests preload it into mpirun, which has no sanitizer.
target_compile_options(davit-sim-loopback PRIVATE -fno-sanitize=all)
target_link_options(davit-sim-loopback PRIVATE -fno-sanitize=all)
davit_module(davit-sim-spank EXPORTS ../spank_plugin/exports.map SOURCES sandbox/spank_env.cpp)
target_include_directories(davit-sim-spank SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
# A fortified build makes open and poll inline functions, which cannot be defined again.
foreach(module davit-sim-card davit-sim-host)
  target_compile_options(${module} PRIVATE -U_FORTIFY_SOURCE)
endforeach()

davit_library(davit_sim
  SOURCES sandbox/accounting.cpp sandbox/cards.cpp sandbox/config_files.cpp sandbox/isolation.cpp
          sandbox/lifecycle.cpp sandbox/processes.cpp sandbox/sandbox.cpp sandbox/setup.cpp
  LINK davit_sim_images)
target_compile_definitions(davit_sim PRIVATE DAVIT_XRT_LIBRARY_DIR="${XRT_LIBRARY_DIR}")
davit_program(davit-sandbox INTO bin SOURCES sandbox/main.cpp LINK davit_sim davit_command_line)
davit_manual(davit-sandbox 1 $<TARGET_FILE:davit-sandbox> __manual)

davit_data(slotted-card)
davit_data(xbmgmt)

davit_domain_folders()
