davit_domain(davit-agent SOURCES state_capture.cpp LINK davit_batch davit_rpc davit_fpga_state)
