davit_domain(davit-agent SOURCES domain.cpp fence_keeper.cpp port_watch.cpp
             LINK davit_batch davit_rpc davit_ib_qos)
