file(GLOB targets CONFIGURE_DEPENDS *target*.cpp)
list(FILTER targets EXCLUDE REGEX _test.cpp)
pkg_check_modules(lua REQUIRED IMPORTED_TARGET lua5.1)
set(libraries davit_batch davit_ckpt davit_fpga_state davit_ib_qos davit_package davit_plugin_logic
              davit_rtc_core PkgConfig::lua)

if(NOT DAVIT_SANITIZE MATCHES fuzzer)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
  davit_tests(parser-tests LABEL unit SOURCES ${targets} ${tests}
              LINK ${libraries} davit_agent davit_cli davit_daemon davit_rtc davit_sim rapidcheck)
  return()
endif()

# The parsers in libraries that would bring gRPC or the control loop's engines along.
set(parsers
  agent/local_server.cpp agent/node_state.cpp agent/settings.cpp
  cli/moment.cpp cli/selection.cpp cli/slurm/files.cpp cli/slurm/lua_script.cpp
  cli/slurm/needs.cpp
  daemon/settings.cpp daemon/zones.cpp
  rpc/backup_file.cpp rpc/database_schema.cpp rpc/identity.cpp rpc/pki.cpp rpc/settings.cpp
  rtc/io/fits.cpp rtc/io/model_files.cpp rtc/io/ring_file.cpp rtc/io/setup.cpp rtc/io/stream.cpp
  rtc/io/udp.cpp
  sim/image_builder.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
pkg_check_modules(fits REQUIRED IMPORTED_TARGET cfitsio)
davit_library(davit_loose_parsers
  SOURCES ${parsers}
  LINK ${libraries} SQLiteCpp PkgConfig::fits xrt_headers)

davit_test_program(davit-fuzz
  SOURCES ${targets} main.cpp
  LINK davit_loose_parsers davit_test_support)
target_compile_options(davit-fuzz PRIVATE -O0)
target_link_options(davit-fuzz PRIVATE -fsanitize=fuzzer)
