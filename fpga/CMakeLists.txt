davit_library(davit_fpga
  SOURCES allocation.cpp card.cpp device_access.cpp holders.cpp pci_address.cpp shell.cpp
          xclbin.cpp xrt_driver.cpp
          formats/bit_file.cpp formats/image_file.cpp formats/image_info.cpp
          formats/intel_images.cpp formats/packets.cpp
          drivers/aocl_driver.cpp drivers/aocl_output.cpp drivers/command_driver.cpp
          drivers/dfl_driver.cpp drivers/drivers.cpp drivers/jtag_driver.cpp drivers/settings.cpp
          drivers/vendors.cpp
          jtag/config_port.cpp jtag/jtag_port.cpp jtag/tap.cpp jtag/xvc.cpp
  LINK davit_common pugixml::pugixml PkgConfig::acl ${FDT_LIBRARY})

if(DAVIT_XRT)
  davit_program(davit-xrt INTO ${DAVIT_PRIVATE_DIR} SOURCES xrt_main.cpp LINK davit_fpga xrt)
  target_compile_definitions(davit-xrt PRIVATE DAVIT_XRT_LIBRARY_DIR="${XRT_LIBRARY_DIR}")
  set_target_properties(davit-xrt PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
