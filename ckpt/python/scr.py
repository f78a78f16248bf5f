"""Checkpoint and restart for MPI programs, with the functions of SCR's module of this name.

Start MPI first, as `from mpi4py import MPI` does. scr.h describes the calls. All are collective,
except for route_file. One that fails raises RuntimeError, after the library has said why on
standard error. Names may be str, bytes or paths.
"""

import ctypes
import os

FLAG_NONE = 0
FLAG_CHECKPOINT = 1
FLAG_OUTPUT = 2

_MAX_FILENAME = 1024

_library = ctypes.CDLL(os.path.join(os.path.dirname(os.path.realpath(__file__)), "libscr.so"))
_library.SCR_Config.restype = ctypes.c_void_p
_free = ctypes.CDLL(None).free
_free.argtypes = [ctypes.c_void_p]
_free.restype = None


def _call(function, *arguments):
    if getattr(_library, function)(*arguments) != 0:
        raise RuntimeError(function + " failed")


def _ask_flag(function, *arguments):
    flag = ctypes.c_int()
    _call(function, ctypes.byref(flag), *arguments)
    return flag.value != 0


def _ask_name(function, *arguments):
    name = ctypes.create_string_buffer(_MAX_FILENAME)
    _call(function, *arguments, name)
    return os.fsdecode(name.value)


def config(conf):
    """Sets "KEY=VALUE" or unsets "KEY=", before init. For "KEY", returns its value or None."""
    value = _library.SCR_Config(os.fsencode(conf))
    if value is None:
        return None
    text = os.fsdecode(ctypes.string_at(value))
    _free(value)
    return text


def init():
    """Starts the library, and finds the checkpoint to restart from."""
    _call("SCR_Init")


def finalize():
    """Flushes what is due, and shuts the library down."""
    _call("SCR_Finalize")


def route_file(fname):
    """Returns the path under which this rank is to write or read that file."""
    return _ask_name("SCR_Route_file", os.fsencode(fname))


def have_restart():
    """Returns the name of the checkpoint that is on offer, or None."""
    name = ctypes.create_string_buffer(_MAX_FILENAME)
    return os.fsdecode(name.value) if _ask_flag("SCR_Have_restart", name) else None


def start_restart():
    """Begins to read the checkpoint that is on offer, and returns its name."""
    return _ask_name("SCR_Start_restart")


def complete_restart(valid=True):
    """Returns whether all ranks could read it. If not, ask have_restart again."""
    return _library.SCR_Complete_restart(1 if valid else 0) == 0


def need_checkpoint():
    """Returns whether a checkpoint is due."""
    return _ask_flag("SCR_Need_checkpoint")


def start_output(name, flags):
    """Begins a dataset. `flags` is FLAG_CHECKPOINT, FLAG_OUTPUT or both. `name` may be None."""
    _call("SCR_Start_output", None if name is None else os.fsencode(name), int(flags))


def complete_output(valid=True):
    """Returns whether the dataset is kept, which takes `valid` from all ranks."""
    return _library.SCR_Complete_output(1 if valid else 0) == 0


def should_exit():
    """Returns whether the program is to stop."""
    return _ask_flag("SCR_Should_exit")


def current(name):
    """Chooses the checkpoint to go on from."""
    _call("SCR_Current", os.fsencode(name))


def delete(name):
    """Forgets a dataset, and removes its files."""
    _call("SCR_Delete", os.fsencode(name))


def drop(name):
    """Forgets a dataset, and leaves its files."""
    _call("SCR_Drop", os.fsencode(name))
