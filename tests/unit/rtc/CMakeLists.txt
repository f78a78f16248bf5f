davit_tests(rtc-unit-tests LABEL unit
  SOURCES engine_test.cpp files_test.cpp law_test.cpp loop_test.cpp matrices_test.cpp milk_test.cpp
          pack_test.cpp stream_test.cpp thread_device.cpp
  LINK davit_sim_optics)
