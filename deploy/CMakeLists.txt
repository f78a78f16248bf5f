function(scdoc_page name section source)
  set(page ${CMAKE_CURRENT_BINARY_DIR}/${name}.${section})
  add_custom_command(OUTPUT ${page} COMMAND ${SCDOC} < ${source} > ${page} DEPENDS ${source} VERBATIM)
  add_custom_target(${name}-man ALL DEPENDS ${page})
  add_dependencies(product ${name}-man)
  install(FILES ${page} DESTINATION share/man/man${section})
endfunction()

# A unit names its program by path, and the prefix is known only at installation.
function(install_unit name)
  install(CODE "
    set(DAVIT_BIN_DIR \${CMAKE_INSTALL_PREFIX}/bin)
    set(unit \${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${name}.service)
    configure_file(${CMAKE_CURRENT_SOURCE_DIR}/${name}.service.in \$ENV{DESTDIR}\${unit} @ONLY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${unit})")
  scdoc_page(${name} 8 ${CMAKE_CURRENT_SOURCE_DIR}/man/${name}.8.scd)
endfunction()

install(FILES agent.toml client.toml manager.toml DESTINATION share/davit/examples)
install(DIRECTORY pbs DESTINATION share/davit USE_SOURCE_PERMISSIONS)
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME davit)
install(DIRECTORY ../docs/ DESTINATION share/doc/davit)
install(FILES ../CHANGELOG.md DESTINATION share/doc/davit)
davit_manual(davit 1 $<TARGET_FILE:davit> __manual)
set(respell ${CMAKE_CURRENT_SOURCE_DIR}/man/davit-config.5.sed)
set(settings ${PROJECT_SOURCE_DIR}/docs/configuration.md)
set(respelled ${CMAKE_CURRENT_BINARY_DIR}/davit-config.5.scd)
add_custom_command(OUTPUT ${respelled} COMMAND sed -E -f ${respell} ${settings} > ${respelled}
                   DEPENDS ${respell} ${settings} VERBATIM)
scdoc_page(davit-config 5 ${respelled})

davit_package(davit-agent)
install_unit(davit-agent)
install(FILES 72-davit.rules DESTINATION lib/udev/rules.d)

davit_package(davit-manager)
install_unit(davitd)
davit_data(monitoring/alerts.yml)
davit_data(monitoring/dashboard.json)
