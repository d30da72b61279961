"""A file that is cut into byte ranges gives what one reader from the top gives, on any number of threads."""

import csv
import gzip
import io
import os
import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import mmapmatrix as mm
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._text.pieces import _RangePiece
from tests.convert.stopping import contents, write_table

THREADS = (1, 2, 32)
OPTIONS = {"index_col": "id", "categorical": "note", "sep": ",", "header": 0}


@pytest.fixture
def split_bytes(configure):
    configure(text_piece_bytes_a_column=0, text_piece_factor=1)
    return lambda size: configure(text_piece_bytes=size)


@pytest.fixture
def reads(monkeypatch):
    """The lengths of the reads that ranges make."""
    lengths, fill_from = [], ByteStream.fill_from

    def counting(self, start, buffer):
        lengths.append(len(buffer))
        fill_from(self, start, buffer)

    monkeypatch.setattr(ByteStream, "fill_from", counting)
    return lengths


def outcome(path, **options):
    """The matrix and its warned, or the error, with the file's name left out."""
    with warnings.catch_warnings(record=True, action="always") as warned:
        try:
            m = mm.convert(path, path.with_name("out.npy"), overwrite=True, **options)
        except mm.ParseError as error:
            return str(error).replace(str(path), "")
    read = {**m._view.store.metadata.provenance["sources"][0], "path": None, "bytes": None}
    told = [str(notice.message).replace(str(path), "") for notice in warned]
    return m[:].tobytes(), m.index[:].tolist(), dict(m.categories), read, told


def table(notes):
    text = io.StringIO()
    csv.writer(text).writerows([["id", "note", "x"], *([f"r{at}", note, at] for at, note in enumerate(notes))])
    return text.getvalue().encode()


# Quoted notes that hold what looks like rows, or like the opening of a field, mislead a guess.
NOTES = st.lists(st.sampled_from(["a", "\n", "\r\n", ",", '""', "r9,b,7\n", "long " * 20]), max_size=6)
ROWS = NOTES.map(lambda parts: f'r,"n{"".join(parts)}",1.5') | st.sampled_from(["r,plain,2", "s,,", '5",c,3'])
ODDITIES = st.sampled_from(["", ",,", "# remark", "id,note,x", "Source: a survey of ours", "r,a,oops", 'r,"open,1'])


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    lines=st.lists(st.one_of(ROWS, ROWS, ROWS, ODDITIES), min_size=4, max_size=30),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    has_last_end=st.booleans(),
    size=st.integers(5, 90),
    threads=st.sampled_from(THREADS),
    options=st.sampled_from([{}, {"on_bad_lines": "skip"}, {"skipfooter": 2}, {"nrows": 7}]),
)
def test_ranges_give_what_a_stream_gives(
    lines, line_end, has_last_end, size, threads, options, split_bytes, reads, tmp_path
):
    text = line_end.join(["id,note,x", *["q,first,0.5"] * 9, *lines, *[""] * has_last_end]).encode()
    (plain := tmp_path / "table.csv").write_bytes(text)
    (packed := tmp_path / "table.gz").write_bytes(gzip.compress(text))
    split_bytes(1 << 20)
    expected = outcome(packed, **OPTIONS, **options)
    split_bytes(size)
    reads.clear()
    assert outcome(plain, threads=threads, **OPTIONS, **options) == expected
    assert reads or isinstance(expected, str)


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
def test_not_a_bit_depends_on_the_threads(name, split_bytes, tmp_path):
    source = write_table(tmp_path / "table.csv")
    split_bytes(300)
    results = []
    for threads in THREADS:
        mm.convert(source, tmp_path / name, index_col="id", categorical="city", threads=threads, overwrite=True)
        results.append(contents(tmp_path / name))
    assert len(results[0]["checksums"]) > 100
    assert results[1:] == results[:-1]


@pytest.mark.parametrize("threads", THREADS)
def test_the_first_fault_is_the_one_reported(threads, split_bytes, tmp_path):
    rows = [f'r{row},"two\nlines",{"oops" if row in (700, 703, 900) else row}\n' for row in range(1000)]
    (path := tmp_path / "table.csv").write_text("".join(["id,note,x\n", *rows]))
    split_bytes(64)
    with pytest.raises(mm.ParseError, match="'oops' is not a number") as caught:
        mm.convert(path, tmp_path / "x.npy", threads=threads, **OPTIONS)
    assert caught.value.line == 2 + 2 * 700


@pytest.mark.parametrize(
    "note",
    ["7,8,9\n" * 30, "\n" * 200 + ",", "7,8,9\n" * 3000, "one long line " * 1500],
    ids=[
        "rows in quotes",
        "a close that looks like an opening",
        "records of many ranges",
        "lines of many ranges",
    ],
)
def test_a_file_of_quoted_line_breaks_is_read_in_linear_time(note, split_bytes, reads, tmp_path):
    notes = [f"n{row % 3}{note}." for row in range(200_000 // len(note))]
    (path := tmp_path / "table.csv").write_bytes(table(notes))
    split_bytes(500)
    m = mm.convert(path, tmp_path / "x.npy", threads=3, **OPTIONS)
    assert m[:, "x"].tolist() == list(range(len(notes)))
    assert [m.categories["note"][int(code)] for code in m[:, "note"]] == notes
    assert sum(reads) < 8 * path.stat().st_size


def test_ordinary_quoted_line_breaks_are_guessed_right(split_bytes, monkeypatch, tmp_path):
    """Or such a file would be parsed by one thread at a time."""
    parses, load_from = [], _RangePiece._load_from
    monkeypatch.setattr(_RangePiece, "_load_from", lambda self, start: parses.append(self) or load_from(self, start))
    lines = np.random.default_rng(0).integers(1, 9, 20_000)
    (path := tmp_path / "table.csv").write_bytes(table('She said, "no".\n' * count + "End" for count in lines))
    split_bytes(40_000)
    assert len(mm.convert(path, tmp_path / "x.npy", **OPTIONS)) == len(lines)
    assert len(parses) == len(set(parses)) > 40


def test_a_file_that_is_cut_short_meanwhile(split_bytes, tmp_path):
    source = write_table(tmp_path / "table.csv")
    split_bytes(300)

    def cut_short(rows):
        os.truncate(source, 20_000)
        return rows

    with pytest.raises(OSError, match="changed while it was read"):
        mm.convert(source, tmp_path / "x.npy", exclude="city", transform=cut_short)


@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
@pytest.mark.parametrize("odd", ["g7", "007", "+7", "-0", "", "9223372036854775808"])
def test_integer_labels_keep_their_spelling_where_some_are_none(odd, name, split_bytes, tmp_path):
    labels = [str((row - 150) * 10 ** (row % 17)) for row in range(300)]
    labels[100] = labels[-2] = odd
    (path := tmp_path / "table.csv").write_text("id,x\n" + "".join(f"{label},1\n" for label in labels))
    split_bytes(200)
    assert mm.convert(path, tmp_path / name, index_col="id").index[:].tolist() == labels
    mm.verify(tmp_path / name)


@pytest.mark.parametrize("name", ["table.csv", "table.gz"])
def test_the_last_lines_of_a_quoted_field_are_no_footer(name, split_bytes, tmp_path):
    notes = [f"Look at this\nSource: a friend of mine\n#tag{row % 3}" for row in range(200)]
    (path := tmp_path / name).write_bytes(gzip.compress(table(notes)) if name.endswith("gz") else table(notes))
    split_bytes(300)
    assert mm.convert(path, tmp_path / "x.npy", **OPTIONS)[:, "x"].tolist() == list(range(200))


def test_a_bad_label_is_reported_before_a_later_bad_category(tmp_path):
    rows = [b"r,note,1\n"] * 20_000 + [b"\xff,note,1\n", b"r,\xfe,1\n"]
    (path := tmp_path / "table.csv").write_bytes(b"".join([b"id,note,x\n", *rows]))
    with pytest.raises(mm.ParseError, match="line 20002, column 1"):
        mm.convert(path, tmp_path / "x.npy", **OPTIONS)


@pytest.mark.parametrize("sep", [",", " "])
def test_lines_longer_than_a_sample_get_large_ranges(sep, reads, configure, tmp_path):
    configure(text_piece_bytes_a_column=0, text_piece_bytes=20_000, text_piece_bytes_a_thread=220_000)
    (path := tmp_path / "table.csv").write_text((sep.join(["0.123456"] * 5000) + "\n") * 90)
    assert mm.convert(path, tmp_path / "x.npy").shape == (90, 5000)
    assert len([length for length in reads if length > 16 << 10]) < 4 * os.path.getsize(path) / 80_000
