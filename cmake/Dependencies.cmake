find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(spdlog REQUIRED)
find_package(tl-expected REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
pkg_check_modules(toml REQUIRED IMPORTED_TARGET tomlplusplus)
pkg_check_modules(systemd REQUIRED IMPORTED_TARGET libsystemd)

if(DAVIT_FPGA)
  find_package(pugixml REQUIRED)
  pkg_check_modules(acl REQUIRED IMPORTED_TARGET libacl)
  find_library(FDT_LIBRARY fdt REQUIRED)
endif()

# -DMPI_C_COMPILER=PATH chooses the MPI. Otherwise it is that of the first mpicc on PATH.
set(MPI_CXX_SKIP_MPICXX ON)
if(DAVIT_SCR OR DAVIT_RTC)
  find_package(MPI REQUIRED COMPONENTS C)
elseif(DAVIT_IB_QOS)
  find_package(MPI COMPONENTS C)
endif()

if(DAVIT_CLUSTER)
  find_package(CLI11 REQUIRED)
  find_package(SQLiteCpp REQUIRED)
  pkg_check_modules(protobuf REQUIRED IMPORTED_TARGET protobuf)
  pkg_check_modules(grpc REQUIRED IMPORTED_TARGET grpc++)
  pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-pull)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticGrpc.cmake)
  find_program(SCDOC scdoc REQUIRED)
  find_program(PROTOC protoc REQUIRED)
  find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)
  set(SLURM_ROOT "" CACHE PATH "Slurm's prefix, if it is not the system's")
  find_path(SLURM_INCLUDE_DIR slurm/slurm.h HINTS ${SLURM_ROOT} PATH_SUFFIXES include REQUIRED)
  find_library(SLURM_LIBRARY slurm HINTS ${SLURM_ROOT} PATH_SUFFIXES lib64 lib REQUIRED)
endif()

if(DAVIT_XRT)
  # Debian's xrt.pc names paths that do not exist. AMD's own XRT goes first, as it brings the driver.
  set(XRT_ROOT /opt/xilinx/xrt CACHE PATH "XRT's prefix; the system's folders come after it")
  # Headers have moved between releases, so the folder of each is looked for.
  find_path(XRT_API_DIR xrt/xrt_device.h HINTS ${XRT_ROOT}/include PATH_SUFFIXES xrt REQUIRED)
  find_path(XRT_INI_DIR xrt_ini.h PATHS ${XRT_API_DIR} PATH_SUFFIXES xrt/experimental experimental
            NO_DEFAULT_PATH REQUIRED)
  find_path(XRT_FORMAT_DIR xclbin.h PATHS ${XRT_API_DIR} PATH_SUFFIXES xrt/detail
            NO_DEFAULT_PATH REQUIRED)
  # The sandbox's simulated driver needs this one, which only older packages have.
  find_path(XRT_IOCTL_DIR xocl_ioctl.h PATHS ${XRT_API_DIR} ${XRT_API_DIR}/.. NO_DEFAULT_PATH)
  find_library(XRT_CORE_LIBRARY xrt_core HINTS ${XRT_ROOT}/lib ${XRT_ROOT}/lib64 REQUIRED)
  find_library(XRT_COREUTIL_LIBRARY xrt_coreutil HINTS ${XRT_ROOT}/lib ${XRT_ROOT}/lib64 REQUIRED)
  cmake_path(GET XRT_CORE_LIBRARY PARENT_PATH XRT_LIBRARY_DIR)
  add_library(xrt_headers INTERFACE)
  target_include_directories(xrt_headers SYSTEM INTERFACE ${XRT_API_DIR} ${XRT_INI_DIR}
                             ${XRT_FORMAT_DIR})
  add_library(xrt INTERFACE)
  # XRT 2.25 deprecates load_xclbin, whose successor is not in 2.13.
  target_compile_options(xrt INTERFACE -Wno-deprecated-declarations)
  target_link_libraries(xrt INTERFACE xrt_headers ${XRT_CORE_LIBRARY} ${XRT_COREUTIL_LIBRARY} uuid)
endif()

# What is installed keeps finding a Slurm, XRT or MPI that lies outside the system's folders.
foreach(library ${SLURM_LIBRARY} ${XRT_CORE_LIBRARY} ${MPI_C_LIBRARIES})
  file(REAL_PATH ${library} library)
  cmake_path(GET library PARENT_PATH folder)
  if(NOT folder IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES AND NOT folder IN_LIST CMAKE_INSTALL_RPATH)
    list(APPEND CMAKE_INSTALL_RPATH ${folder})
  endif()
endforeach()
