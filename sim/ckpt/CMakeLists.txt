davit_part(davit-sandbox SOURCES part.cpp LINK davit_sim)
add_dependencies(davit-sandbox davit-example-heat)
