davit_domain(davit-agent SOURCES domain.cpp LINK davit_batch)
