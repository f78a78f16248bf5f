davit_package(davit-agent)
davit_library(davit_ckpt_program
  SOURCES card_holders.cpp card_memory.cpp checkpoints.cpp criu.cpp file_parts.cpp job_cards.cpp
          job_link.cpp journal.cpp namespaces.cpp open_files.cpp output.cpp processes.cpp program.cpp
          run.cpp schedule.cpp spool.cpp supervisor.cpp tools.cpp tracker_link.cpp
          written_files.cpp
  LINK davit_ckpt)
davit_program(davit-ckpt-run INTO ${DAVIT_PRIVATE_DIR} SOURCES main.cpp LINK davit_ckpt_program)

# See tools.h.
set(tools ${DAVIT_PRIVATE_DIR}/ckpt-run)
davit_program(davit-ckpt-parent INTO ${tools} SOURCES parent.c)
davit_module(davit-card-tracker INTO ${tools} EXPORTS tracker/exports.map
             SOURCES tracker/interpose.cpp tracker/open_cards.cpp tracker/server.cpp
             LINK Threads::Threads)
add_dependencies(davit-ckpt-run davit-ckpt-parent davit-card-tracker)
