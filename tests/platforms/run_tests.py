"""Runs pytest with another build of the kernels, in a locale that writes a decimal comma.

Usage: python -m tests.platforms.run_tests FOLDER LOCALE [pytest's arguments]
"""

import importlib.machinery
import importlib.util
import locale
import mmap
import os
import sys

# The package loads NumPy before the kernels too. Otherwise Debian's libc++ would bring in an unwinder that breaks
# the exceptions of libraries which were built with GCC.
import numpy  # noqa: F401
import pytest

KERNELS = "mmapmatrix._native.kernels"


def load_kernels(folder):
    """Before the package is imported, so that it finds these in place of its own."""
    spec = importlib.machinery.PathFinder.find_spec(KERNELS, [folder])
    if spec is None:
        sys.exit(f"{folder} has no kernels for this Python")
    kernels = sys.modules[KERNELS] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(kernels)
    return kernels


if __name__ == "__main__":
    folder, locale_name, *arguments = sys.argv[1:]
    locale.setlocale(locale.LC_ALL, locale_name)
    if locale.localeconv()["decimal_point"] != ",":
        sys.exit(f"{locale_name} has no decimal comma")
    if int(os.environ.get("QEMU_PAGESIZE", mmap.PAGESIZE)) != mmap.PAGESIZE:
        sys.exit("this qemu ignores QEMU_PAGESIZE")
    kernels = load_kernels(folder)
    print(kernels.__file__, "with", *kernels.instruction_sets(), "and pages of", mmap.PAGESIZE, flush=True)
    sys.exit(pytest.main(arguments))
