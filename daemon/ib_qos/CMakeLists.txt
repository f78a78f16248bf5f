davit_domain(davitd
  SOURCES domain.cpp fabric_control.cpp fabric_supervisor.cpp qos_service.cpp settings.cpp
          submit_rules.cpp
  LINK davit_daemon davit_ib_qos)
