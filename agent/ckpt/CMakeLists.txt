davit_part(davit-agent SOURCES children.cpp notes.cpp part.cpp runs.cpp LINK davit_batch)
add_dependencies(davit-agent davit-ckpt-worker)
