davit_library(davit_fpga
  SOURCES allocation.cpp card.cpp device_access.cpp holders.cpp pci_address.cpp shell.cpp
          wipe_plan.cpp drivers/aocl_driver.cpp drivers/aocl_output.cpp drivers/command_driver.cpp
          drivers/dfl_driver.cpp drivers/drivers.cpp drivers/jtag_driver.cpp drivers/settings.cpp
          drivers/unclaimed.cpp drivers/vendors.cpp drivers/xrt/driver.cpp drivers/xrt/release.cpp
          drivers/xrt/shells.cpp drivers/xrt/sysfs.cpp formats/bit_file.cpp formats/image_file.cpp
          formats/image_info.cpp formats/intel_images.cpp formats/packets.cpp formats/xclbin.cpp
          jtag/config_port.cpp jtag/jtag_port.cpp jtag/tap.cpp jtag/xvc.cpp jtag/xvc_firewall.cpp
  LINK davit_common pugixml::pugixml PkgConfig::acl ${FDT_LIBRARY})

davit_library(davit_fpga_state
  SOURCES state/bitstream.cpp state/card_state.cpp state/clock_gate.cpp state/design_lists.cpp
          state/frames.cpp state/logic_locations.cpp state/map_maker.cpp state/on_chip.cpp
          state/patch.cpp state/plan.cpp state/profile.cpp state/readback.cpp state/self_test.cpp
          state/snapshot.cpp state/state_map.cpp
  LINK davit_fpga)

foreach(file davit_clock_gate.v davit_jtag_port.v davit_state_ram.v davit_state_reg.v davit_state.tcl)
  davit_data(hdl/${file})
endforeach()

if(DAVIT_XRT)
  davit_package(davit-agent)
  davit_library(davit_xrt_device SOURCES drivers/xrt/device.cpp LINK davit_fpga xrt)
  # So that a symbol which the installed XRT lacks stops a helper at its start, where the doctor sees it.
  target_link_options(davit_xrt_device INTERFACE LINKER:-z,now)
  davit_program(davit-xrt INTO ${DAVIT_PRIVATE_DIR} SOURCES drivers/xrt/main.cpp LINK davit_xrt_device)
  davit_program(davit-card-state INTO ${DAVIT_PRIVATE_DIR} SOURCES state/helper_main.cpp
                LINK davit_fpga_state davit_xrt_device)
endif()
