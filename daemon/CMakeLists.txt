davit_package(davit-manager)
davit_library(davit_daemon
  SOURCES administration.cpp catalog.cpp cluster_metrics.cpp database.cpp drains.cpp event_log.cpp
          history.cpp operations.cpp usage.cpp
          policy.cpp reconciler.cpp registry.cpp settings.cpp site.cpp snapshot.cpp steps.cpp
          zones.cpp shells/change.cpp shells/changer.cpp shells/policy.cpp shells/store.cpp
          shells/survey.cpp backup.cpp group_commit.cpp store_claim.cpp trust.cpp
  LINK davit_batch davit_metrics davit_package davit_rpc SQLiteCpp)
davit_library(davit_services
  SOURCES admin_service.cpp agent_service.cpp query_service.cpp server.cpp waiting_room.cpp wire.cpp
  LINK davit_daemon)
davit_program(davitd INTO bin SOURCES main.cpp LINK davit_services)

davit_domain_folders()
