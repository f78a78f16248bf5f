file(GLOB targets CONFIGURE_DEPENDS *target*.cpp)
list(FILTER targets EXCLUDE REGEX _test.cpp)
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1)
set(libraries davit_batch davit_ckpt davit_fpga_state davit_ib_qos davit_package davit_plugin_logic
              davit_rtc_cpu PkgConfig::lua)

if(NOT DAVIT_SANITIZE MATCHES fuzzer)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
  davit_tests(parser-tests LABEL unit SOURCES ${targets} ${tests}
              LINK ${libraries} davit_agent davit_cli davit_daemon davit_rtc davit_sim rapidcheck)
  return()
endif()

# The parsers in libraries that would bring gRPC or MPI along.
file(GLOB loop_files RELATIVE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/rtc/io/*.cpp)
set(parsers
  agent/link/local_server.cpp agent/settings.cpp agent/state/node_state.cpp
  cli/framework/selection.cpp cli/framework/time_argument.cpp
  cli/slurm/config_edits.cpp cli/slurm/config_reader.cpp cli/slurm/lua_script.cpp
  daemon/fpga/shells/change.cpp daemon/fpga/zones.cpp daemon/settings.cpp
  daemon/slurm/repair_policy.cpp
  rpc/backup_file.cpp rpc/database_schema.cpp rpc/identity.cpp rpc/pki.cpp rpc/settings.cpp
  ${loop_files} sim/image_builder.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
pkg_check_modules(fits REQUIRED IMPORTED_TARGET cfitsio libisal openblas)
davit_library(davit_loose_parsers
  SOURCES ${parsers}
  LINK ${libraries} SQLiteCpp PkgConfig::fits xrt_headers)

davit_test_program(davit-fuzz
  SOURCES ${targets} main.cpp
  LINK davit_loose_parsers davit_test_support)
target_compile_options(davit-fuzz PRIVATE -O0)
target_link_options(davit-fuzz PRIVATE -fsanitize=fuzzer)
