davit_part(davit-agent SOURCES part.cpp LINK davit_batch)
