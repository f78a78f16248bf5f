davit_domain(davitd SOURCES domain.cpp LINK davit_daemon)
