# The units name their programs by path, and the prefix is known only at installation.
foreach(unit davitd.service davit-agent.service)
  install(CODE "
    set(DAVIT_BIN_DIR \${CMAKE_INSTALL_PREFIX}/bin)
    configure_file(${CMAKE_CURRENT_SOURCE_DIR}/${unit}.in
                   \$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${unit} @ONLY)")
endforeach()
install(FILES agent.toml client.toml manager.toml DESTINATION share/davit/examples)
install(DIRECTORY pbs DESTINATION share/davit USE_SOURCE_PERMISSIONS)
davit_data(monitoring/alerts.yml)
davit_data(monitoring/dashboard.json)
