"""Choosing the native kernels."""

from contextlib import contextmanager

import pytest

from mmapmatrix._native import kernels


@contextmanager
def using_kernels(kind):
    """`kind` is "vector" or "portable". Skips the test where there is no vector code."""
    portable, *vector = kernels.instruction_sets()
    if kind == "vector" and not vector:
        pytest.skip("this processor has no vector kernels")
    wanted = vector[-1] if kind == "vector" else portable
    before = kernels.use_instruction_set(wanted)
    try:
        yield
    finally:
        assert kernels.use_instruction_set(before) == wanted
