set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(name callers types qos checkpoint rtc pki usage agent query admin)
  set(stem ${generated}/davit/v1/${name})
  list(APPEND protos ${CMAKE_CURRENT_SOURCE_DIR}/davit/v1/${name}.proto)
  list(APPEND outputs ${stem}.pb.h ${stem}.pb.cc ${stem}.grpc.pb.h ${stem}.grpc.pb.cc)
endforeach()
add_custom_command(OUTPUT ${outputs} DEPENDS ${protos}
  COMMAND ${PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} --grpc_out=${generated}
          --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} ${protos})

add_library(davit_proto STATIC ${outputs})
target_include_directories(davit_proto SYSTEM PUBLIC ${generated})
target_link_libraries(davit_proto PUBLIC davit_grpc)
target_compile_options(davit_proto PRIVATE $<$<NOT:$<CONFIG:Debug,None>>:-O1> -w)
# The generated message files define statics of the same names.
list(FILTER outputs EXCLUDE REGEX grpc)
set_source_files_properties(${outputs} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
