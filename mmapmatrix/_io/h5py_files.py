"""Opening a file object with h5py, in a way that the interpreter's exit cannot turn into a crash.

HDF5 closes what is still open once Python is gone, and would then call the file object. A daemon thread keeps a whole
module's globals alive that long.
"""

import atexit
import functools
import os
import weakref
from contextlib import suppress
from typing import Any

from mmapmatrix._base import threads

_files: weakref.WeakValueDictionary[tuple[int, str, int], Any] = weakref.WeakValueDictionary()
"""The h5py files, by their process, mode and id."""


def h5py_file(stream: Any, mode: str, **options: Any) -> Any:
    threads.stop_if_exiting()
    file = _library().File(stream, mode, **options)
    _files[os.getpid(), mode, id(file)] = file
    return file


@functools.cache
def _library() -> Any:
    import h5py

    threads.at_exit(_close_files)
    # h5py's own exit handler changes HDF5's tables without its lock, so it has to wait until our threads have stopped.
    if handler := getattr(h5py, "_unregister_converters", None):
        atexit.unregister(handler)
        threads.at_exit(handler)
    return h5py


def _close_files() -> None:
    for (process, mode, _), file in list(_files.items()):
        if mode == "r" or process == os.getpid():  # closing writes, and a forked child must leave that to its parent
            with suppress(Exception):
                file.close()
