davit_domain(davitd SOURCES fabric_control.cpp domain.cpp settings.cpp submit_rules.cpp
           LINK davit_batch davit_ib_qos)
