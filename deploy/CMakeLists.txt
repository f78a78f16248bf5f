# A unit names its program by path, and the prefix is known only at installation.
function(install_unit name)
  install(CODE "
    set(DAVIT_BIN_DIR \${CMAKE_INSTALL_PREFIX}/bin)
    set(unit \${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${name}.service)
    configure_file(${CMAKE_CURRENT_SOURCE_DIR}/${name}.service.in \$ENV{DESTDIR}\${unit} @ONLY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${unit})")
  install(FILES man/${name}.8 DESTINATION share/man/man8)
endfunction()

install(FILES agent.toml client.toml manager.toml DESTINATION share/davit/examples)
install(DIRECTORY pbs DESTINATION share/davit USE_SOURCE_PERMISSIONS)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME davit)
install(DIRECTORY ../docs/ DESTINATION share/doc/davit)
davit_manual(davit 1 $<TARGET_FILE:davit> __manual)
davit_manual(davit-config 5 awk -f ${CMAKE_CURRENT_SOURCE_DIR}/man/config.awk
             ${PROJECT_SOURCE_DIR}/docs/configuration.md)

davit_package(davit-agent)
install_unit(davit-agent)
install(FILES 72-davit.rules DESTINATION lib/udev/rules.d)

davit_package(davit-manager)
install_unit(davitd)
davit_data(monitoring/alerts.yml)
davit_data(monitoring/dashboard.json)
