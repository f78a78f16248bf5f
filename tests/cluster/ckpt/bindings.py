"""Counts its runs in a checkpoint, with every function of the module."""

import ctypes
import pathlib

import scr

# What mpi4py would do. A name is looked up in the libraries that libscr.so needs, too.
mpi = ctypes.CDLL(str(pathlib.Path(scr.__file__).with_name("libscr.so")), ctypes.RTLD_GLOBAL)
mpi.MPI_Init(None, None)

assert scr.config("SCR_CHECKPOINT_INTERVAL=1") is None
assert scr.config("SCR_CHECKPOINT_INTERVAL") == "1"
scr.init()
scr.current("counted")
count = 0
name = scr.have_restart()
if name:
    assert scr.start_restart() == name
    count = int(pathlib.Path(scr.route_file("count")).read_text())
    try:
        scr.route_file("missing")
        raise AssertionError("a missing file was routed")
    except RuntimeError:
        assert scr.complete_restart() is True
print(count, "from", name)

assert scr.need_checkpoint() is True
scr.start_output("counted", scr.FLAG_CHECKPOINT)
pathlib.Path(scr.route_file(pathlib.Path("count"))).write_text(str(count + 1))
assert scr.complete_output() is True

for forget, stays in (scr.drop, True), (scr.delete, False):
    scr.start_output("plot", scr.FLAG_OUTPUT)
    pathlib.Path(scr.route_file("plot")).touch()
    assert scr.complete_output() is True
    forget("plot")
    assert pathlib.Path("plot").exists() == stays

assert scr.should_exit() is False
scr.finalize()
mpi.MPI_Finalize()
