davit_domain(davitd SOURCES migration_service.cpp LINK davit_daemon)
