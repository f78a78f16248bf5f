# These run behind the preload, in processes that have no sanitizer's runtime.
add_compile_options(-fno-sanitize=all)
add_link_options(-fno-sanitize=all)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_library(recording-verbs SHARED recording_verbs.c)
target_link_options(recording-verbs PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/recording_verbs.map)
davit_test_program(verbs-user SOURCES verbs_user.c LINK recording-verbs)
add_library(verbs-plugin MODULE verbs_user.c)
target_link_libraries(verbs-plugin PRIVATE recording-verbs)
