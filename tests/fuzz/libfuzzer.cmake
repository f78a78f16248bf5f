# The settings of ./dev fuzz.
set(CMAKE_CXX_COMPILER clang++-19 CACHE STRING "")
set(CMAKE_BUILD_TYPE None CACHE STRING "")
set(CMAKE_CXX_FLAGS "-O1 -fsanitize-ignorelist=${CMAKE_CURRENT_LIST_DIR}/ignored.txt" CACHE STRING "")
set(DAVIT_SANITIZE fuzzer-no-link,address,undefined CACHE STRING "")
set(DAVIT_CUDA OFF CACHE BOOL "")
