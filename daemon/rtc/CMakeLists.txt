davit_domain(davitd SOURCES loop_service.cpp LINK davit_daemon)
