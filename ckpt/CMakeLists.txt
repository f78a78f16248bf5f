davit_package(libdavit-scr)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET GLOBAL libisal)

# It leaves the choice of davit_common or davit_thin to whoever links it, since libscr.so is loaded
# into users' programs and must bring no logging or service library along.
davit_library(davit_ckpt_engine
  SOURCES config/config.cpp config/settings.cpp engine/cache_budget.cpp engine/cache_manager.cpp
          engine/engine.cpp engine/flush.cpp engine/rank_layout.cpp engine/restart.cpp
          engine/scavenge.cpp engine/transport.cpp redundancy/encoder.cpp redundancy/erasure.cpp
          redundancy/protect.cpp redundancy/restore.cpp redundancy/restore_plan.cpp
          scr/card_state.cpp scr/halt_monitor.cpp scr/interval.cpp scr/routing.cpp scr/session.cpp
          scr/session_output.cpp scr/session_restart.cpp scr/shared_files.cpp store/archive.cpp
          store/block_stream.cpp store/cache.cpp store/dataset_folder.cpp store/deferred_close.cpp
          store/inventory.cpp store/job_folder.cpp store/kvtree.cpp
          store/model.cpp store/pending_scavenge.cpp
          store/prefix.cpp store/run_lock.cpp store/scr_import.cpp worker/pool.cpp
          worker/protocol.cpp
  LINK tl::expected PkgConfig::isal Threads::Threads)
target_link_libraries(davit_ckpt_engine PRIVATE fmt::fmt-header-only)
add_library(davit_ckpt INTERFACE)
target_link_libraries(davit_ckpt INTERFACE davit_ckpt_engine davit_common)

davit_library(davit_ckpt_worker
              SOURCES worker/flush_queue.cpp worker/link.cpp worker/mesh.cpp worker/serve.cpp
              LINK davit_ckpt OpenSSL::SSL)
davit_program(davit-ckpt-worker INTO ${DAVIT_PRIVATE_DIR} PACKAGE davit-agent
              SOURCES worker/main.cpp LINK davit_ckpt_worker)

add_subdirectory(program)
if(NOT DAVIT_SCR)
  return()
endif()

# In folders of their own, so that LLNL's SCR can be installed too.
set(lib lib/davit-scr)
set(include include/davit-scr)
add_library(davit-scr SHARED scr/agent_link.cpp scr/api.cpp scr/fortran.cpp
                             scr/mpi_transport.cpp)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/scr/exports.map)
target_link_libraries(davit-scr PRIVATE davit_ckpt_engine davit_thin PUBLIC MPI::MPI_C)
target_compile_definitions(davit-scr PUBLIC OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_include_directories(davit-scr INTERFACE include)
target_link_options(davit-scr PRIVATE LINKER:--version-script=${exports} LINKER:--gc-sections)
set_target_properties(davit-scr PROPERTIES OUTPUT_NAME scr LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${lib})
add_dependencies(product davit-scr)
install(TARGETS davit-scr DESTINATION ${lib})

configure_file(include/scr.h ${PROJECT_BINARY_DIR}/${include}/scr.h COPYONLY)
configure_file(include/scrf.inc ${PROJECT_BINARY_DIR}/${include}/scrf.h COPYONLY)
# SCR has its Fortran bindings in a second library, which users' makefiles name.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/${lib}/libscrf.so CONTENT "INPUT(-lscr)\n")
configure_file(python/scr.py ${PROJECT_BINARY_DIR}/${lib}/scr.py COPYONLY)
configure_file(davit-scr.pc.in ${PROJECT_BINARY_DIR}/lib/pkgconfig/davit-scr.pc @ONLY)
install(DIRECTORY ${PROJECT_BINARY_DIR}/${include} DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/${lib}/libscrf.so python/scr.py DESTINATION ${lib})
install(FILES ${PROJECT_BINARY_DIR}/lib/pkgconfig/davit-scr.pc DESTINATION lib/pkgconfig)

davit_program(davit-example-heat INTO ${DAVIT_PRIVATE_DIR} PACKAGE davit-sandbox
              SOURCES example/heat.c LINK davit-scr)
set_target_properties(davit-example-heat PROPERTIES BUILD_WITH_INSTALL_RPATH ON
                      INSTALL_RPATH "$ORIGIN/../davit-scr;$ORIGIN/../${lib};${CMAKE_INSTALL_RPATH}")
davit_data(example/heat.c)
