davit_package(davit-manager)
davit_library(davit_daemon
  SOURCES settings.cpp api/administration.cpp api/cluster_metrics.cpp api/domain_context.cpp
          api/firmware_changes.cpp api/privacy.cpp fpga/catalog.cpp fpga/catalog_tables.cpp
          fpga/image_audit.cpp fpga/operation_steps.cpp fpga/operations.cpp fpga/shells/change.cpp
          fpga/shells/changer.cpp fpga/shells/cluster_view.cpp fpga/shells/policy.cpp
          fpga/shells/store.cpp fpga/trials.cpp fpga/zones.cpp nodes/agent_calls.cpp
          nodes/node_registry.cpp pki/key_records.cpp pki/renewals.cpp pki/revocations.cpp
          slurm/feature_keeper.cpp slurm/feature_repairs.cpp slurm/job_explanation.cpp
          slurm/job_moves.cpp slurm/reconciler.cpp slurm/snapshot_keeper.cpp
          slurm/repair_policy.cpp slurm/site_rules.cpp slurm/submit_snapshot.cpp store/backup.cpp
          store/carry_over.cpp store/database.cpp store/drain_tables.cpp store/event_log.cpp
          store/group_commit.cpp store/store_lock.cpp usage/history.cpp usage/usage_store.cpp
  LINK davit_batch davit_metrics davit_package davit_rpc davit_backup)
davit_library(davit_services
  SOURCES api/admin_service.cpp api/agent_service.cpp api/long_poll_queue.cpp api/query_service.cpp
          api/server.cpp pki/pki_service.cpp usage/usage_service.cpp api/wire.cpp
  LINK davit_daemon)
davit_program(davitd INTO bin SOURCES main.cpp LINK davit_services)

davit_domain_folders()
