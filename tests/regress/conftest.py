import pytest

from mmapmatrix._base import config


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    """So that small matrices are read in many blocks."""
    monkeypatch.setattr(config, "FIT_BATCH_CELLS", 600)
