davit_test_program(campaign-witness SOURCES witness.cpp LINK xrt)
davit_test_program(fault-campaign
  SOURCES administrator.cpp checker.cpp evidence.cpp faults.cpp main.cpp plants.cpp stage.cpp
          workload.cpp
  LINK davit_test_support SQLiteCpp)
target_compile_options(fault-campaign PRIVATE -O0 -U_FORTIFY_SOURCE)
add_dependencies(fault-campaign campaign-witness card-probe product)

function(campaign_test name)
  cmake_parse_arguments(ARG "" "FINDS" "" ${ARGN})
  add_test(NAME Campaign.${name} COMMAND fault-campaign ${ARG_UNPARSED_ARGUMENTS})
  set_tests_properties(Campaign.${name} PROPERTIES LABELS cluster TIMEOUT 1200)
  if(ARG_FINDS)
    set_tests_properties(Campaign.${name} PROPERTIES
                         PASS_REGULAR_EXPRESSION "${ARG_FINDS}.*The campaign has failed")
  endif()
endfunction()

campaign_test(AShortOneBreaksNoPromise --jobs 50 --faults 25)
set_tests_properties(Campaign.AShortOneBreaksNoPromise PROPERTIES COST 1000)
campaign_test(APlantedDoubleGrantIsFound --plant double-grant FINDS "promise 2: [^\n]* both had")
campaign_test(APlantedSkippedWipeIsFound --plant skipped-wipe FINDS "promise 2: [^\n]* found the data")
campaign_test(APlantedOpenImageIsFound --plant open-image FINDS "promise 2: [^\n]* read the private image")
