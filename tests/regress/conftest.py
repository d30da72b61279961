import pytest

from mmapmatrix.regress import _encoding


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that small matrices are read in many blocks."""
    monkeypatch.setattr(_encoding, "_BLOCK_CELLS", 600)
