davit_library(davit_common
  SOURCES clock.cpp config.cpp hostlist.cpp json.cpp log.cpp periodic_thread.cpp sha256.cpp
          slurm_file.cpp text.cpp ipc/agent_calls.cpp ipc/local_socket.cpp
          ipc/script_end.cpp
          model/card_environment.cpp model/firmware.cpp model/launch_files.cpp model/names.cpp
          os/accounts.cpp os/card_view.cpp os/confinement.cpp os/device_filter.cpp os/files.cpp
          os/layout.cpp os/subprocess.cpp
  LINK fmt::fmt spdlog::spdlog tl::expected nlohmann_json::nlohmann_json PkgConfig::toml
       PkgConfig::systemd OpenSSL::Crypto Threads::Threads)
target_compile_definitions(davit_common PRIVATE DAVIT_VERSION="${PROJECT_VERSION}")
if(DAVIT_CLUSTER)
  target_sources(davit_common PRIVATE os/service.cpp)
  target_link_libraries(davit_common PRIVATE CLI11::CLI11)
endif()
# Compiled apart, so that short-lived programs that use neither load no libsystemd or libcrypto.
set_source_files_properties(os/service.cpp sha256.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The little that is needed in other people's processes, which brings no shared library along.
davit_library(davit_thin
  SOURCES clock.cpp json.cpp periodic_thread.cpp text.cpp ipc/agent_calls.cpp ipc/local_socket.cpp
          ipc/script_end.cpp
          model/card_environment.cpp model/launch_files.cpp model/names.cpp os/accounts.cpp
          os/card_view.cpp os/confinement.cpp os/device_filter.cpp os/files.cpp os/layout.cpp
          os/subprocess.cpp
  LINK fmt::fmt-header-only tl::expected nlohmann_json::nlohmann_json)
target_compile_definitions(davit_thin PRIVATE DAVIT_VERSION="${PROJECT_VERSION}")
target_compile_options(davit_thin PRIVATE -ffunction-sections -fdata-sections)
