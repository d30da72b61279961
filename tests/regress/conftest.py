import pytest


@pytest.fixture(autouse=True)
def small_blocks(configure):
    """So that small matrices are read in many blocks."""
    configure(fit_batch_cells=600)
