davit_domain(davit SOURCES commands.cpp datasets.cpp migrate.cpp run.cpp LINK davit_cli davit_ckpt)
