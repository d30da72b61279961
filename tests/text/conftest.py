import warnings

import pytest

import mmapmatrix as mm


@pytest.fixture
def read(tmp_path):
    """Converts text, to float64 unless told otherwise. The result has `.warned`, joined by line ends."""

    def convert(text, name="table.csv", **options):
        source = tmp_path / name
        source.write_bytes(text if isinstance(text, bytes) else text.encode())
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            matrix = mm.convert(source, tmp_path / "out.npy", **{"dtype": "float64", "overwrite": True, **options})
        matrix.warned = "\n".join(str(warning.message) for warning in caught)
        return matrix

    return convert
