davit_domain(davit-sandbox SOURCES domain.cpp LINK davit_sim)
add_dependencies(davit-sandbox davit-example-heat)
