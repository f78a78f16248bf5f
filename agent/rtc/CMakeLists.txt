davit_domain(davit-agent SOURCES domain.cpp watched_loop.cpp LINK davit_batch davit_rpc)
