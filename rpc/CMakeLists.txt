davit_library(davit_rpc
  SOURCES callers.cpp credential_watch.cpp dialer.cpp identity.cpp pki.cpp
          server_tls.cpp settings.cpp transport.cpp wire.cpp
  LINK davit_common davit_proto)
# Apart, so that only the daemons load a web server.
davit_library(davit_metrics SOURCES metrics_server.cpp LINK davit_common PkgConfig::prometheus)

# Apart, since the agent needs no SQLite.
davit_library(davit_backup SOURCES backup_file.cpp database_schema.cpp LINK davit_common SQLiteCpp)
