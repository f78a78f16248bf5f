davit_part(davitd SOURCES fabric.cpp part.cpp settings.cpp submission.cpp
           LINK davit_batch davit_ib_qos)
