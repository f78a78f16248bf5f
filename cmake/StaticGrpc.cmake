# gRPC, Protobuf and Abseil are some fifty shared libraries, and loading them is most of what a short
# command costs. So a program with the property DAVIT_STATIC_GRPC takes them from their archives.
# OpenSSL, zlib and c-ares stay shared, so that they get the system's security updates.
option(DAVIT_STATIC_CLI "Link gRPC into davit, where its archives are installed" ON)

# Gives nothing unless all are there: a mix would put two copies of Abseil into one process.
function(davit_find_grpc_archives result)
  set(names ${grpc_STATIC_LIBRARIES} ${protobuf_STATIC_LIBRARIES})
  list(REMOVE_DUPLICATES names)
  foreach(name ${names})
    if(NOT name MATCHES "^(grpc|gpr|upb|address_sorting|re2|absl_|protobuf|utf8_)")
      list(APPEND shared ${name})
      continue()
    endif()
    unset(archive)
    find_library(archive lib${name}.a HINTS ${grpc_STATIC_LIBRARY_DIRS} NO_CACHE)
    if(NOT archive)
      return()
    endif()
    list(APPEND archives ${archive})
  endforeach()
  set(${result} -Wl,--start-group ${archives} -Wl,--end-group ${shared} PARENT_SCOPE)
endfunction()

if(DAVIT_STATIC_CLI AND NOT DAVIT_SANITIZE)
  davit_find_grpc_archives(grpc_archives)
endif()
if(grpc_archives)
  # An archive may lack position-independent code, or need more than pkg-config says.
  include(CheckCXXSourceCompiles)
  block()
    set(CMAKE_REQUIRED_LIBRARIES ${grpc_archives})
    set(CMAKE_REQUIRED_LINK_OPTIONS -pie -Wl,-u,grpc_init,-u,grpc_ssl_credentials_create)
    check_cxx_source_compiles("int main() {}" DAVIT_GRPC_ARCHIVES_LINK)
  endblock()
endif()

add_library(davit_grpc INTERFACE)
if(grpc_archives AND DAVIT_GRPC_ARCHIVES_LINK)
  set(static $<BOOL:$<TARGET_PROPERTY:DAVIT_STATIC_GRPC>>)
  target_link_libraries(davit_grpc INTERFACE "$<${static}:${grpc_archives}>"
                        "$<$<NOT:${static}>:PkgConfig::grpc;PkgConfig::protobuf>")
  target_include_directories(davit_grpc SYSTEM INTERFACE
                             "$<${static}:${grpc_INCLUDE_DIRS};${protobuf_INCLUDE_DIRS}>")
else()
  target_link_libraries(davit_grpc INTERFACE PkgConfig::grpc PkgConfig::protobuf)
endif()
