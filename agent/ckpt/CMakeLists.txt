davit_part(davit-agent SOURCES children.cpp part.cpp runs.cpp LINK davit_batch)
add_dependencies(davit-agent davit-ckpt-worker)
