"""Input past the stated limits is refused after a bounded read, however much of it there is."""

import io
import re
import sys
from types import SimpleNamespace

import pytest

import mmapmatrix as mm
from mmapmatrix._native import kernels

HEADER, ROWS = b"a,b\n", b"1,2\n" * 100_000


class EndlessInput(io.RawIOBase):
    def __init__(self, start, repeated, most_bytes):
        self.ready, self.piece, self.allowed = memoryview(start), repeated * 50_000, most_bytes

    def readable(self):
        return True

    def readinto(self, buffer):
        self.ready = self.ready or memoryview(self.piece)
        count = min(len(buffer), len(self.ready))
        buffer[:count], self.ready = self.ready[:count], self.ready[count:]
        self.allowed -= count
        assert self.allowed >= 0, "it has read too much"
        return count


@pytest.fixture
def refusal(tmp_path, monkeypatch):
    def convert(start, repeated, most_bytes):
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=EndlessInput(start, repeated, most_bytes)))
        with pytest.raises(mm.ParseError) as refused:
            mm.convert("-", tmp_path / "x.npy", threads=1)
        assert not list(tmp_path.iterdir())
        return refused.value

    return convert


@pytest.mark.slow
@pytest.mark.parametrize(("start", "line"), [(b"", 1), (HEADER, 2), (HEADER + ROWS, 100_002)], ids=range(3))
def test_a_line_without_end(start, line, refusal):
    error = refusal(start, b"7", 257 << 20)
    assert "over 256 MiB long, which is the limit" in str(error)
    assert error.line == line


def test_too_many_columns(tmp_path):
    (tmp_path / "wide.csv").write_bytes(b"1," * 5_000_000 + b"1\n")
    with pytest.raises(mm.ParseError, match="over 2,000,000 fields, which is the limit"):
        mm.convert(tmp_path / "wide.csv", tmp_path / "x.npy")


@pytest.mark.parametrize("rows", [1, 100_000])
def test_an_unclosed_quote(rows, refusal):
    error = refusal(HEADER + ROWS[: 4 * rows] + b'"3,4\n', b"1,2\n", 8 * kernels.LONGEST_QUOTED_FIELD)
    assert re.search("the quote that opens .* is not closed", str(error))
    assert (error.line, error.column) == (rows + 2, 1)


def test_the_search_for_a_first_row_is_bounded(refusal, configure):
    configure(max_preamble_bytes=2 << 20)
    assert "no table starts in the first" in str(refusal(b"", b"# nothing but comments\n", 3 << 20))


def test_a_table_of_words_is_not_searched_for_numbers(refusal):
    assert refusal(b"kind,size\n" + b"cat,small\ndog,large\n" * 10_000, b"cut\n", 12 << 20).line == 20_002
