# Only running the simulated fabric needs these two, so where they are missing it names Debian's.
find_program(OPENSM_PROGRAM opensm PATHS /usr/sbin)
find_library(UMAD2SIM_LIBRARY umad2sim PATH_SUFFIXES umad2sim)
set(opensm /usr/sbin/opensm)
set(umad2sim /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/umad2sim/libumad2sim.so)

davit_library(davit_sim_fabric SOURCES simulated_fabric.cpp LINK davit_common)
target_compile_definitions(davit_sim_fabric
  PUBLIC DAVIT_OPENSM="$<IF:$<BOOL:${OPENSM_PROGRAM}>,${OPENSM_PROGRAM},${opensm}>"
  PRIVATE DAVIT_UMAD2SIM="$<IF:$<BOOL:${UMAD2SIM_LIBRARY}>,${UMAD2SIM_LIBRARY},${umad2sim}>")

davit_domain(davit-sandbox SOURCES domain.cpp LINK davit_ib_qos davit_sim davit_sim_fabric)
