add_library(libdavit SHARED davit.cpp)
target_link_libraries(libdavit PRIVATE davit_thin)
target_link_options(libdavit PRIVATE -static-libstdc++ -static-libgcc LINKER:--gc-sections
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libdavit PROPERTIES OUTPUT_NAME davit SOVERSION 1
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
add_dependencies(product libdavit)
configure_file(davit.h ${PROJECT_BINARY_DIR}/include/davit.h COPYONLY)
configure_file(davit.pc ${PROJECT_BINARY_DIR}/lib/pkgconfig/davit.pc COPYONLY)
install(TARGETS libdavit DESTINATION lib)
install(FILES davit.h DESTINATION include)
install(FILES davit.pc DESTINATION lib/pkgconfig)
