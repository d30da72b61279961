"""Small files that are parsed together give what each gives alone."""

import gzip
import warnings

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

import mmapmatrix as mm
from mmapmatrix._text import files
from mmapmatrix._text.bundles import Bundler

USUAL = "k,t,a,b\nx,2024-01-01,1,2.5\ny,2024-01-02,3,4.5\n"
ODD_ROWS = [
    "z,2024-01-03,5,6.5",
    "z,2024-01-03,5,6.5\r\n",
    "z,2024-01-03,5,6.5\rz,2024-01-03,5,7\r",
    "",
    "z,2024-01-03,5,6.5\n\n",
    "z,2024-01-03,5,6.5\n,,,\n",
    "# a note\nz,2024-01-03,5,6.5\n",
    "z,2024-01-03,5,6.5\nk,t,a,b\nz,2024-01-03,5,6.5\n",
    ",,[m],[s]\nz,2024-01-03,5,6.5\n",
    '"z\nz",2024-01-03,5,6.5\n',
    '"z,2024-01-03,5,6.5\n',
    "z,2024-01-03,5,6.5\nTotal,,5,6.5\n",
    "z,2024-01-03,5,6.5\nTotal,,5,9\n",
    "z,2024-01-03,5,6.5\nSource: a survey\n",
    "z,2024-01-03,oops,6.5\n",
    "z,2024-01-03,5\n",
    "z,soon,5,6.5\n",
    "z,2024-01-03,16777217,6.5\n",
    "\udcff,2024-01-03,5,6.5\n",
]
CASES = [(USUAL, f"k,t,a,b\n{rows}", {}) for rows in ODD_ROWS] + [
    (USUAL, "t,k,b,a\n2024-01-03,z,6.5,5\n", {}),
    (USUAL, "k,t,a,c\nz,2024-01-03,5,6.5\n", {}),
    (USUAL, "k,t,a,b,c\nz,2024-01-03,5,6.5,7\n", {}),
    (USUAL, "k,t,a,b\nz,2024-01-03,5,6.5\n", {"categorical": {"k": ["x", "y"]}}),
    (USUAL, "k,t,a,b\nz,soon,5,6.5\n", {"parse_dates": ["t"]}),
    (USUAL, "k,t,a,b\nz,2024-01-03,oops,1\nz,2024-01-03,5,1\n", {"on_bad_lines": "skip"}),
    ("a;b\n1;2\n", "a;b\n1,5;2\n", {}),
    ("a;b\n1;2\n", "a;b\n2.155;2\n", {}),
    ("a;b\n1.5;2\n", "a;b\n1,234;2\n", {}),
    ("a,b\n1,2\n", "a,b\n$2.500,2\n", {}),
    ("k n\nx 1\nx 2\n", 'k n\n"x" 1\n"y" 2\n', {}),
    ("5.5,3.5,1.5\n2.5,7.5,1.5\n", "0,1,2\n2.5,7.5,1.5\n", {}),
    ("5,3,1\n2,7,1\n", "a,b,c\n2,7,1\n", {}),
]


def write(folder, texts):
    (folder := folder / "in").mkdir()
    for number, text in enumerate(texts):
        (folder / f"{number}.csv").write_bytes(text.encode(errors="surrogateescape"))
    return str(folder / "*.csv")


def outcome(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            matrix = call()
        except mm.ParseError as error:
            return None, str(error)
    store = matrix._view.store
    facts = [part.metadata.provenance for part in store.parts], store.chunks.tolist()
    return matrix.to_pandas(), (facts, [str(each.message) for each in caught])


def assert_as_alone(call, monkeypatch):
    frame, rest = outcome(call)
    monkeypatch.setattr(Bundler, "suits", staticmethod(lambda layout: False))
    expected_frame, expected = outcome(call)
    assert rest == expected
    if frame is not None:
        assert_frame_equal(frame, expected_frame)


@pytest.mark.parametrize(("usual", "odd", "options"), CASES)
def test_a_file_that_is_unlike_its_neighbours_converts_as_it_does_alone(tmp_path, monkeypatch, usual, odd, options):
    source = write(tmp_path, [usual, usual, odd, usual])
    assert_as_alone(lambda: mm.convert(source, tmp_path / "out.npy", overwrite=True, **options), monkeypatch)


@pytest.mark.parametrize("rows", [*ODD_ROWS, pytest.param("z,2024-01-03,5,6.5\n" * 3000, id="several chunks")])
def test_it_opens_with_the_rows_and_chunks_that_it_has_alone(tmp_path, monkeypatch, rows):
    source = write(tmp_path, [USUAL, USUAL, f"k,t,a,b\n{rows}", USUAL])
    assert_as_alone(lambda: mm.open(source), monkeypatch)


@pytest.mark.parametrize("header", ["a,b\n", ""])
@pytest.mark.parametrize("way", ["convert", "open", "gzip"])
def test_only_the_first_of_many_like_files_is_detected(tmp_path, monkeypatch, header, way):
    source, detected, sniff = write(tmp_path, [f"{header}{n},0.5\n" for n in range(40)]), [], files.sniff
    for path in (tmp_path / "in").iterdir() if way == "gzip" else ():
        path.write_bytes(gzip.compress(path.read_bytes()))
    monkeypatch.setattr(files, "sniff", lambda *arguments: detected.append(1) or sniff(*arguments))
    matrix = mm.open(source) if way == "open" else mm.convert(source, tmp_path / "out.npy")
    assert (np.asarray(matrix).tolist(), len(detected)) == ([[n, 0.5] for n in range(40)], 1)
