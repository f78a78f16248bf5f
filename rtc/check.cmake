# cmake -P rtc/check.cmake: builds the CUDA engine's self-check into build/rtc-check, and runs it.
# It needs CMake, a C++20 compiler and the CUDA toolkit, and nothing else.
set(build ${CMAKE_CURRENT_LIST_DIR}/../build/rtc-check)
execute_process(COMMAND ${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR} -B ${build}
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${CMAKE_COMMAND} --build ${build} --parallel COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${build}/davit-rtc-check COMMAND_ERROR_IS_FATAL ANY)
