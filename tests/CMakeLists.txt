include(GoogleTest)
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

function(davit_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

davit_library(davit_test_support SOURCES support/scratch.cpp support/test_sandbox.cpp
              LINK davit_common)
target_compile_definitions(davit_test_support PRIVATE DAVIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           DAVIT_BUILD_DIR="${PROJECT_BINARY_DIR}")

davit_test_program(card-probe SOURCES support/card_probe.cpp LINK xrt)

file(GLOB unit CONFIGURE_DEPENDS unit/*.cpp)
davit_test_program(unit-tests SOURCES ${unit}
  LINK davit_agent davit_cli davit_daemon davit_plugin_logic davit_sim davit_test_support xrt
       GTest::gmock_main rapidcheck)
add_dependencies(unit-tests davit)
gtest_discover_tests(unit-tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit TIMEOUT 300)

file(GLOB cluster CONFIGURE_DEPENDS cluster/*.cpp)
davit_test_program(cluster-tests SOURCES ${cluster}
  LINK davit_rpc davit_test_support GTest::gmock_main)
add_dependencies(cluster-tests card-probe)
gtest_discover_tests(cluster-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES LABELS cluster TIMEOUT 600)

davit_test_program(launch-bench SOURCES bench/launch_bench.cpp LINK davit_batch davit_test_support)
add_library(empty-hooks MODULE bench/empty_hooks.cpp)
target_include_directories(empty-hooks SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
set_target_properties(empty-hooks PROPERTIES PREFIX "")
add_dependencies(launch-bench empty-hooks)
