davit_library(davit_admission SOURCES admission.cpp LINK davit_batch)
davit_library(davit_agent
  SOURCES card_desk.cpp card_keeper.cpp catalog.cpp firmware_folder.cpp image_cache.cpp launcher.cpp
          custody.cpp device_watch.cpp ledger.cpp local_server.cpp manager_link.cpp node_metrics.cpp node_state.cpp
          outfitter.cpp publisher.cpp renewer.cpp settings.cpp tender.cpp tender_health.cpp
          usage_meter.cpp usage_sender.cpp wipe_images.cpp
  LINK davit_admission davit_metrics davit_package davit_rpc)
davit_program(davit-agent INTO bin PACKAGE davit-agent SOURCES main.cpp LINK davit_agent)
davit_program(davit-stand-in INTO ${DAVIT_PRIVATE_DIR} PACKAGE davit-slurm SOURCES stand_in_main.cpp
              LINK davit_admission)

davit_program(davit-own-image INTO ${DAVIT_PRIVATE_DIR} SOURCES own_image_main.cpp
              LINK davit_package)

davit_domain_folders()
