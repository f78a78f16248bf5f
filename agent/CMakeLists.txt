davit_library(davit_prolog SOURCES job/prolog.cpp LINK davit_batch)
davit_library(davit_agent
  SOURCES settings.cpp fpga/card_discovery.cpp fpga/card_health.cpp fpga/card_programming.cpp
          fpga/card_worker.cpp fpga/cards.cpp fpga/device_watch.cpp fpga/images/catalog.cpp
          fpga/images/firmware_folder.cpp fpga/images/image_access.cpp fpga/images/image_cache.cpp
          fpga/images/image_resolver.cpp fpga/images/image_supply.cpp fpga/images/wipe_images.cpp
          fpga/lease_manager.cpp fpga/takeover.cpp fpga/trouble_reporter.cpp
          fpga/user_card_calls.cpp fpga/xvc_guard.cpp job/false_holds.cpp job/feature_publisher.cpp
          job/job_owners.cpp job/plugin_watch.cpp link/call_runner.cpp link/certificate_renewer.cpp
          link/local_server.cpp link/manager_link.cpp link/relay.cpp link/wire.cpp
          state/node_metrics.cpp state/node_state.cpp state/node_store.cpp state/usage_meter.cpp
          state/usage_sender.cpp
  LINK davit_prolog davit_metrics davit_package davit_rpc)
davit_program(davit-agent INTO bin PACKAGE davit-agent SOURCES main.cpp LINK davit_agent)
davit_program(davit-stand-in INTO ${DAVIT_PRIVATE_DIR} PACKAGE davit-slurm
  SOURCES job/agentless_prolog_main.cpp
  LINK davit_prolog)

davit_program(davit-own-image INTO ${DAVIT_PRIVATE_DIR} SOURCES fpga/images/own_image_main.cpp
              LINK davit_package)

davit_domain_folders()
