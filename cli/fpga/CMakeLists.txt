target_sources(davit_cli PRIVATE inspect.cpp)
