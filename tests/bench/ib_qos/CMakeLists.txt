foreach(name enforce verify)
  davit_test_program(qos-${name}-bench SOURCES ${name}_bench.cpp
                     LINK davit_sim_fabric davit_test_support)
endforeach()
