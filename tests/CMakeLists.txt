include(GoogleTest)
find_package(GTest REQUIRED)

function(davit_test_program name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# A program of GoogleTest cases with the given LABEL. ./dev sanitize builds all-unit-tests.
add_custom_target(all-unit-tests)
function(davit_tests name)
  cmake_parse_arguments(ARG "" "LABEL" "SOURCES;LINK" ${ARGN})
  davit_test_program(${name} SOURCES ${ARG_SOURCES}
                     LINK ${ARG_LINK} davit_test_support GTest::gmock_main)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS ${ARG_LABEL} TIMEOUT 600 ENVIRONMENT RC_PARAMS=seed=1)
  # The work is done in the libraries and programs, and the tests compile much faster this way.
  target_compile_options(${name} PRIVATE -O0 -U_FORTIFY_SOURCE)
  if(DAVIT_PCH)
    target_precompile_headers(${name} PRIVATE <gmock/gmock.h> <filesystem> <future> <nlohmann/json.hpp>)
  endif()
  if(ARG_LABEL STREQUAL "unit")
    add_dependencies(all-unit-tests ${name})
  endif()
endfunction()

davit_library(davit_test_support
              SOURCES support/intel_images.cpp support/scratch.cpp support/test_sandbox.cpp
              LINK davit_common)
target_compile_definitions(davit_test_support PRIVATE DAVIT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           DAVIT_BUILD_DIR="${PROJECT_BINARY_DIR}")

davit_test_program(card-probe SOURCES support/card_probe.cpp LINK xrt)
target_include_directories(card-probe PRIVATE ${PROJECT_SOURCE_DIR})

davit_test_program(card-loop SOURCES support/card_loop.cpp LINK xrt)

find_library(XRT_OPENCL_LIBRARY xilinxopencl HINTS ${XRT_ROOT}/lib ${XRT_ROOT}/lib64 REQUIRED)
davit_test_program(opencl-probe SOURCES support/opencl_probe.cpp LINK ${XRT_OPENCL_LIBRARY})

davit_library(davit_cluster_test
  SOURCES support/cluster_test.cpp
  LINK davit_test_support GTest::gmock)
file(GLOB guest CONFIGURE_DEPENDS guest/*.cpp)
davit_test_program(guest-tests SOURCES ${guest} LINK davit_cluster_test GTest::gmock_main)
foreach(target davit_cluster_test guest-tests)
  target_compile_options(${target} PRIVATE -O0 -U_FORTIFY_SOURCE)
endforeach()
add_custom_target(guest DEPENDS product card-loop card-probe opencl-probe davit-alveo guest-tests)
if(DAVIT_CKPT)
  davit_test_program(ckpt-edit SOURCES support/ckpt_edit.cpp LINK davit_ckpt_program)
  add_dependencies(guest ckpt-edit)
endif()
# They need QEMU and the driver, which ./dev vm has in a root of their own.
if(DAVIT_GUEST_TESTS)
  gtest_discover_tests(guest-tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                       PROPERTIES LABELS guest TIMEOUT 1800)
endif()
if(NOT DAVIT_HAS_SANDBOX)
  return()
endif()

find_package(rapidcheck REQUIRED)
add_dependencies(davit_test_support davit-sim-loopback)
# The tests copy it, and the library beside it, to where every user can run it.
davit_test_program(module-probe SOURCES support/module_probe.c LINK libdavit)
target_include_directories(module-probe PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(module-probe PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)

file(GLOB unit CONFIGURE_DEPENDS unit/*.cpp)
davit_tests(unit-tests LABEL unit SOURCES ${unit}
  LINK davit_agent davit_cli davit_daemon davit_plugin_logic davit_sim xrt rapidcheck)
add_dependencies(unit-tests davit davitd)

davit_library(davit_cluster_fixture SOURCES cluster/cluster.cpp LINK davit_cluster_test)
file(GLOB cluster CONFIGURE_DEPENDS cluster/*_test.cpp)
davit_tests(cluster-tests LABEL cluster SOURCES ${cluster} LINK davit_cluster_fixture davit_rpc)
add_dependencies(davit_cluster_fixture card-probe module-probe opencl-probe)

davit_test_program(launch-bench SOURCES bench/launch_bench.cpp LINK davit_batch davit_test_support)
davit_test_program(placement-bench SOURCES bench/placement_bench.cpp LINK davit_test_support)
davit_test_program(scale-bench SOURCES bench/scale_bench.cpp bench/scale_fleet.cpp
                   LINK davit_agent davit_test_support)
davit_test_program(site-bench SOURCES bench/site_bench.cpp
                   LINK davit_batch davit_test_support ${SLURM_LIBRARY})
target_include_directories(site-bench SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
add_library(empty-hooks MODULE bench/empty_hooks.cpp)
target_include_directories(empty-hooks SYSTEM PRIVATE ${SLURM_INCLUDE_DIR})
set_target_properties(empty-hooks PROPERTIES PREFIX "")
add_dependencies(launch-bench empty-hooks)

if(DAVIT_IB_QOS AND DAVIT_CKPT AND DAVIT_RTC)
  add_subdirectory(campaign)
  add_subdirectory(fuzz)
endif()

foreach(kind unit cluster bench)
  davit_domain_folders(UNDER ${kind})
endforeach()

add_test(NAME Package.ManPagesAndCompletionFollowTheCommands
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/manuals ${PROJECT_BINARY_DIR})
add_test(NAME Package.UdevClosesOnlyTheCardsThatTheAgentLists
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/udev-rule
                 ${PROJECT_SOURCE_DIR}/deploy/72-davit.rules)
