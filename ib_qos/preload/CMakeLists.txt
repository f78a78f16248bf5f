# The Slurm plugin looks for it beside itself.
davit_package(davit-slurm)
davit_module(davit-ib-preload EXPORTS exports.map SOURCES preload.c LINK ${CMAKE_DL_LIBS})
target_compile_definitions(davit-ib-preload PRIVATE _GNU_SOURCE)
target_include_directories(davit-ib-preload SYSTEM PRIVATE ${rdma_INCLUDE_DIRS})
# It is loaded into programs that have no sanitizer's runtime.
target_compile_options(davit-ib-preload PRIVATE -fno-sanitize=all)
target_link_options(davit-ib-preload PRIVATE -fno-sanitize=all)
