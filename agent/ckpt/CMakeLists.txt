davit_domain(davit-agent
  SOURCES domain.cpp evictions.cpp job_runs.cpp scavenge_notes.cpp worker_process.cpp
  LINK davit_batch davit_rpc)
add_dependencies(davit-agent davit-ckpt-worker)
