davit_library(davit_package SOURCES package.cpp LINK davit_fpga)
