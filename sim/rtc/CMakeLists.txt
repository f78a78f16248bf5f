davit_library(davit_sim_optics SOURCES optics.cpp rig.cpp LINK davit_rtc)
# It has to keep up with the loop in every kind of build.
davit_optimize(davit_sim_optics -O1)
davit_program(davit-sim-optics INTO bin SOURCES main.cpp LINK davit_sim_optics davit_command_line)
davit_manual(davit-sim-optics 1 $<TARGET_FILE:davit-sim-optics> __manual)
davit_library(davit_sim_large_telescope SOURCES large_telescope.cpp LINK davit_rtc)
davit_optimize(davit_sim_large_telescope -O1)
