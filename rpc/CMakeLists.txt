davit_library(davit_rpc SOURCES identity.cpp pki.cpp settings.cpp transport.cpp wire.cpp
              LINK davit_common davit_proto)
