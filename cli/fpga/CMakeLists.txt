davit_part(davit SOURCES commands.cpp inspect.cpp LINK davit_cli)
