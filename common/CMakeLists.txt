davit_library(davit_common
  SOURCES accounts.cpp agent_calls.cpp calls.cpp clock.cpp config.cpp confinement.cpp
          device_filter.cpp files.cpp firmware.cpp hostlist.cpp
          json.cpp launch_files.cpp layout.cpp local.cpp log.cpp names.cpp service.cpp
          sha256.cpp subprocess.cpp text.cpp worker.cpp
  LINK fmt::fmt spdlog::spdlog tl::expected nlohmann_json::nlohmann_json PkgConfig::toml
       PkgConfig::systemd OpenSSL::Crypto Threads::Threads)
target_compile_definitions(davit_common PRIVATE DAVIT_VERSION="${PROJECT_VERSION}")
# Compiled apart, so that short-lived programs that use neither load no libsystemd or libcrypto.
set_source_files_properties(service.cpp sha256.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# The little that is needed in other people's processes, which brings no shared library along.
davit_library(davit_thin
  SOURCES agent_calls.cpp calls.cpp clock.cpp confinement.cpp device_filter.cpp files.cpp json.cpp
          launch_files.cpp layout.cpp local.cpp names.cpp subprocess.cpp text.cpp worker.cpp
  LINK fmt::fmt-header-only tl::expected nlohmann_json::nlohmann_json)
target_compile_definitions(davit_thin PRIVATE DAVIT_VERSION="${PROJECT_VERSION}")
target_compile_options(davit_thin PRIVATE -ffunction-sections -fdata-sections)
