file(GLOB sources CONFIGURE_DEPENDS *.cpp)
davit_tests(ckpt-tests LABEL unit SOURCES ${sources} LINK davit_ckpt_program davit_ckpt_worker davit-agent-ckpt)
# See faults.h.
foreach(call ftruncate link mkdir pwrite rename rmdir unlink write flock)
  target_link_options(ckpt-tests PRIVATE LINKER:--wrap=${call})
endforeach()
