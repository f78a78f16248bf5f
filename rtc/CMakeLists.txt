# On its own, this folder builds only the GPU's self-check. See check.cmake.
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  cmake_minimum_required(VERSION 3.19)
  project(davit-rtc-check LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
  set(alone ON)
  find_package(Threads REQUIRED)
  find_package(CUDAToolkit 12 REQUIRED)
else()
  option(DAVIT_CUDA "Build the real-time pipeline's CUDA engine if there is an nvcc" ON)
  if(DAVIT_CUDA)
    find_package(CUDAToolkit 12 QUIET)
  endif()
endif()
get_filename_component(top ${CMAKE_CURRENT_SOURCE_DIR} DIRECTORY)

add_compile_options(-ftree-vectorize)
add_library(davit_rtc_core STATIC
  check/engine_check.cpp check/reference.cpp check/synthetic.cpp check/timing.cpp
  core/compress.cpp core/fold.cpp core/frame_reader.cpp core/interaction.cpp core/law.cpp
  core/light_meter.cpp core/low_rank.cpp core/matrix_checks.cpp core/matrix_math.cpp
  core/neighbours.cpp core/packed.cpp core/plan.cpp core/registration.cpp gpu/gpu_engine.cpp)
target_include_directories(davit_rtc_core PUBLIC ${top})
target_link_libraries(davit_rtc_core PUBLIC Threads::Threads)
# The loop's own code is optimised in every kind of build.
if(DAVIT_SANITIZE)
  set(fast -O1)
else()
  set(fast -O2)
endif()
if(alone)
  target_compile_options(davit_rtc_core PRIVATE ${fast})
else()
  davit_optimize(davit_rtc_core ${fast})
endif()

if(CUDAToolkit_FOUND)
  # nvcc is called by hand because Debian 12's CMake knows no C++20 for it. The PTX serves later GPUs.
  add_custom_command(OUTPUT cuda_device.o
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -O2 -I${top}
            -Xcompiler=-fPIC -gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90
            -gencode=arch=compute_90,code=compute_90
            -c ${CMAKE_CURRENT_SOURCE_DIR}/gpu/cuda_device.cu -o cuda_device.o
    DEPENDS gpu/cuda_device.cu gpu/device.h gpu/products.h gpu/resident.h gpu/work.h
            core/arithmetic.h core/model.h core/plan.h core/slabs.h core/waiting.h)
  target_sources(davit_rtc_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/cuda_device.o)
  target_link_libraries(davit_rtc_core PUBLIC CUDA::cudart_static)
  if(TARGET CUDA::cublas OR alone)
    add_executable(davit-rtc-check check/main.cpp)
    target_link_libraries(davit-rtc-check PRIVATE davit_rtc_core CUDA::cublas)
  endif()
else()
  target_sources(davit_rtc_core PRIVATE gpu/no_cuda.cpp)
endif()
if(alone)
  return()
endif()

pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
davit_library(davit_rtc_cpu SOURCES cpu/cpu_engine.cpp cpu/kernels.cpp
              LINK davit_rtc_core PkgConfig::hwy)
davit_optimize(davit_rtc_cpu ${fast})
# Highway includes this file once for each instruction set.
set_source_files_properties(cpu/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

pkg_check_modules(cfitsio REQUIRED IMPORTED_TARGET cfitsio)
pkg_check_modules(openblas REQUIRED IMPORTED_TARGET openblas)
pkg_check_modules(rtc_isal REQUIRED IMPORTED_TARGET libisal)
davit_library(davit_rtc
  SOURCES io/fits.cpp io/held_file.cpp io/matrix_files.cpp io/milk.cpp io/model_files.cpp
          io/pack_file.cpp io/ring_file.cpp io/setup.cpp io/shared_file.cpp io/stream.cpp
          io/telemetry_file.cpp io/udp.cpp
          live/control_socket.cpp live/cores.cpp live/engines.cpp live/loader.cpp
          live/loop.cpp live/preparation.cpp live/rank_watch.cpp live/ranks.cpp live/run.cpp
          live/streams.cpp live/supervisor.cpp live/telemetry.cpp tools/bench.cpp
          tools/calibrate.cpp tools/histogram.cpp tools/invert.cpp tools/plot.cpp
          tools/replay.cpp tools/slope_reader.cpp tools/take.cpp
  LINK davit_rtc_cpu davit_common PkgConfig::cfitsio PkgConfig::openblas PkgConfig::rtc_isal
       MPI::MPI_C)
