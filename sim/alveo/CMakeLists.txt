# For ./dev vm. It is not installed.
add_executable(davit-alveo board_controller.cpp boards.cpp card.cpp flash.cpp main.cpp packages.cpp
               pci_function.cpp user_region.cpp vfio_user.cpp xdma.cpp)
target_link_libraries(davit-alveo PRIVATE davit_sim_fpga CLI11::CLI11)
set_target_properties(davit-alveo PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
