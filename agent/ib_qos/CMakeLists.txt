davit_part(davit-agent SOURCES part.cpp port_watch.cpp LINK davit_batch davit_ib_qos)
