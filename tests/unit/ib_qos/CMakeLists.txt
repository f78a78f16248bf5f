davit_library(davit_private_fabric SOURCES private_fabric.cpp
              LINK davit_ib_qos davit_sim_fabric davit_test_support)

file(GLOB sources CONFIGURE_DEPENDS *_test.cpp)
davit_tests(ib-qos-tests LABEL unit SOURCES ${sources} LINK davit_private_fabric davit-agent-ib_qos)
add_dependencies(ib-qos-tests davit davit-fabric davit-ib-preload verbs-user verbs-plugin)
add_subdirectory(preload)
