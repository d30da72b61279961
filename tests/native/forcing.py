"""Choosing the native kernels."""

from contextlib import contextmanager

from mmapmatrix._native import kernels

INSTRUCTION_SETS = kernels.instruction_sets()
VECTOR_SETS = INSTRUCTION_SETS[1:]


@contextmanager
def using_kernels(name):
    """`name` is one of INSTRUCTION_SETS, of which the first is "portable"."""
    before = kernels.use_instruction_set(name)
    try:
        yield
    finally:
        assert kernels.use_instruction_set(before) == name
