# The build tree has the layout of an installed one, and programs find each other relative to
# their own path (common/os/layout.h), so both work from anywhere.
set(DAVIT_PRIVATE_DIR lib/davit)

# All that is installed, without the tests.
add_custom_target(product)

# What is installed from here on, in this folder and below, belongs to that package. Each package
# is an install component, from which the Debian and RPM recipes take their files.
macro(davit_package name)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME ${name})
endmacro()
davit_package(davit)

# A domain keeps its part of each program in a subfolder of its own name, such as agent/ckpt.
# This adds those that are here and switched on.
function(davit_domain_folders)
  cmake_parse_arguments(ARG "" "UNDER" "" ${ARGN})
  file(GLOB lists CONFIGURE_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_UNDER}/*/CMakeLists.txt)
  foreach(list ${lists})
    cmake_path(GET list PARENT_PATH folder)
    cmake_path(GET folder FILENAME domain)
    string(TOUPPER ${domain} switch)
    if(domain MATCHES "^(fpga|ib_qos|ckpt|rtc)$" AND DAVIT_${switch})
      add_subdirectory(${folder})
    endif()
  endforeach()
endfunction()

# One precompiled header serves all targets: what nearly every file includes, and none changes.
if(DAVIT_PCH)
  # GCC refuses one that was made for a library when it compiles a program, unless both are so.
  add_compile_options(-fPIC)
  file(CONFIGURE OUTPUT pch.cpp CONTENT "")
  add_library(davit_pch OBJECT ${PROJECT_BINARY_DIR}/pch.cpp)
  set(headers algorithm chrono condition_variable filesystem functional future map mutex optional
              set span thread nlohmann/json.hpp tl/expected.hpp)
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(davit_pch PRIVATE ${headers})
endif()

function(davit_precompile name)
  if(DAVIT_PCH AND NOT "${ARGN}" MATCHES "\\.cu?(;|$)")
    target_precompile_headers(${name} REUSE_FROM davit_pch)
  endif()
endfunction()

# In every kind of build. GCC refuses a header that was precompiled without optimization.
function(davit_optimize name level)
  target_compile_options(${name} PRIVATE ${level})
  set_target_properties(${name} PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
endfunction()

function(davit_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINK" ${ARGN})
  add_library(${name} STATIC ${ARG_SOURCES})
  davit_precompile(${name} ${ARG_SOURCES})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
endfunction()

function(davit_program name)
  cmake_parse_arguments(ARG "" "INTO;PACKAGE" "SOURCES;LINK" ${ARGN})
  if(ARG_PACKAGE)
    davit_package(${ARG_PACKAGE})
  endif()
  add_executable(${name} ${ARG_SOURCES})
  davit_precompile(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ARG_INTO})
  install(TARGETS ${name} DESTINATION ${ARG_INTO})
  add_dependencies(product ${name})
endfunction()

# A shared object that is loaded into other people's processes. It carries its own C++ runtime,
# since loading the shared one costs each of them a millisecond, and exports only what the
# linker script EXPORTS lists.
function(davit_module name)
  cmake_parse_arguments(ARG "" "EXPORTS;INTO" "SOURCES;LINK" ${ARGN})
  if(NOT ARG_INTO)
    set(ARG_INTO ${DAVIT_PRIVATE_DIR})
  endif()
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_EXPORTS})
  add_library(${name} MODULE ${ARG_SOURCES})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE ${ARG_LINK})
  target_compile_options(${name} PRIVATE -ffunction-sections -fdata-sections)
  target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections
                      LINKER:--version-script=${exports})
  set_target_properties(${name} PROPERTIES PREFIX "" LINK_DEPENDS ${exports}
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${ARG_INTO})
  install(TARGETS ${name} DESTINATION ${ARG_INTO})
  add_dependencies(product ${name})
endfunction()

function(davit_data file)
  configure_file(${file} ${PROJECT_BINARY_DIR}/share/davit/${file} COPYONLY)
  cmake_path(GET file PARENT_PATH folder)
  install(FILES ${file} DESTINATION share/davit/${folder})
endfunction()

# Installs what the command prints as a man page.
function(davit_manual name section)
  install(CODE "
    set(folder \${CMAKE_INSTALL_PREFIX}/share/man/man${section})
    set(command [[${ARGN}]])
    execute_process(COMMAND \${command} OUTPUT_VARIABLE page COMMAND_ERROR_IS_FATAL ANY)
    file(WRITE \$ENV{DESTDIR}\${folder}/${name}.${section} \"\${page}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${folder}/${name}.${section})")
endfunction()

# The current folder's domain's part of `program`, whose main file then sees DAVIT_HAS_<DOMAIN>.
# The library is named <program>-<domain>.
function(davit_domain program)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME domain)
  string(TOUPPER ${domain} switch)
  davit_library(${program}-${domain} ${ARGN})
  target_link_libraries(${program} PRIVATE ${program}-${domain})
  target_compile_definitions(${program} PRIVATE DAVIT_HAS_${switch})
endfunction()
