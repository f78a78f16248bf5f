davit_part(davitd SOURCES part.cpp LINK davit_batch)
