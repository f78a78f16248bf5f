davit_test_program(ckpt-bench SOURCES ckpt_bench.c LINK davit-scr)
# LD_LIBRARY_PATH must be able to put LLNL's library in the place of ours.
target_link_options(ckpt-bench PRIVATE LINKER:--enable-new-dtags)
