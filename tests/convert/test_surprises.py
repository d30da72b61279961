"""A cell that does not fit the guessed plan costs at most one more pass, and never changes the result."""

import contextlib
import os
import threading
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import mmapmatrix as mm
from mmapmatrix._convert.writers.writer import Writer
from tests.convert.stopping import after_block, contents, going_on, press_ctrl_c

pytestmark = pytest.mark.usefixtures("in_a_folder")
ROWS, LATE = 3000, 2500
COLUMNS = {
    "digits": lambda row: "262144.01" if row == LATE else f"{row % 7}.5",
    "id": lambda row: str(2**60 + 1 if row == LATE + 100 else row),
    "word": lambda row: "" if row < LATE - 900 else "ab"[row % 2],
    "when": lambda row: "" if row < LATE else str(np.datetime64("2024-01-01") + np.timedelta64(row, "D")),
    "name": lambda row: "same" if row < 200 else f"n{row}",
    "day": lambda row: "13/02/2024" if row == LATE else "01/02/2024",
}


@pytest.fixture(autouse=True)
def small_sample(configure):
    configure(head_bytes=1024, sample_blocks=0, sample_rows=50, text_piece_bytes=4096, text_piece_factor=1)


@pytest.fixture
def restarts(monkeypatch):
    restart, calls = Writer.restart, []
    monkeypatch.setattr(Writer, "restart", lambda self: calls.append(1) or restart(self))
    return calls


def table(*names):
    lines = (",".join(["1", *(COLUMNS[name](row) for name in names)]) for row in range(ROWS))
    return "\n".join([",".join(["x", *names]), *lines, ""])


def file(*names):
    Path("in.csv").write_text(table(*names))
    return "in.csv"


def pipe(*names):
    def write():
        with open("pipe", "wb", buffering=0) as end, contextlib.suppress(BrokenPipeError):
            end.write(table(*names).encode())

    Path("pipe").unlink(missing_ok=True)
    os.mkfifo("pipe")
    threading.Thread(target=write, daemon=True).start()
    return "pipe"


def assert_has_every_surprise(matrix):
    assert (matrix.dtype, matrix.columns) == (np.float64, ("x", "digits", "word"))
    assert (matrix.index.name, matrix.side_columns) == ("when", ("id", "name", "day"))
    assert (matrix[LATE, "digits"], matrix["id"][LATE + 100], matrix["name"][-1]) == (262144.01, 2**60 + 1, "n2999")
    assert (matrix["day"][0], matrix.categories["word"]) == (np.datetime64("2024-02-01"), ("a", "b"))


@pytest.mark.parametrize("threads", [1, 32])
def test_however_many_columns_surprise_the_file_is_read_once_more(restarts, threads):
    assert_has_every_surprise(mm.convert(file(*COLUMNS), "out.npy", threads=threads))
    assert len(restarts) == 1


def test_a_file_that_is_opened_in_place_has_the_same_plan():
    assert_has_every_surprise(mm.open(file(*COLUMNS)))


def test_without_a_surprise_there_is_one_pass(restarts):
    mm.convert(file("digits", "id"), "out.npy", nrows=LATE)
    assert not restarts


def test_a_sample_from_all_over_the_file_spares_the_second_pass(restarts, configure):
    configure(sample_blocks=16, sample_block_bytes=64)
    assert mm.convert(file("word", "when"), "out.npy").index.name == "when"
    assert not restarts


def test_more_texts_than_the_limit_are_a_side_column(configure):
    Path("in.csv").write_text("x,text\n" + "".join(f"1,t{row // 100}\n" for row in range(ROWS)))
    for most, sides in [(30, ()), (29, ("text",))]:
        configure(max_unasked_categories=most)
        assert mm.convert("in.csv", "out.npy", overwrite=True).side_columns == sides


def test_a_frame_is_read_once_more_too(restarts):
    frame = pd.read_csv(file("digits", "id", "name"))
    matrix = mm.convert(frame, "out.npy")
    assert (matrix.dtype, matrix.side_columns, len(restarts) <= 1) == (np.float64, ("id", "name"), True)
    pd.testing.assert_frame_equal(matrix.to_pandas(), frame, check_dtype=False)


def test_a_pipe_starts_as_float64_and_keeps_a_guess_that_loses_nothing():
    matrix = mm.convert(pipe("digits", "name"), "out.npy")
    assert (matrix.dtype, matrix[LATE, "digits"], matrix.categories["name"][-1]) == (np.float64, 262144.01, "n2999")


@pytest.mark.parametrize(
    ("name", "options", "line"),
    [
        ("id", {"side_columns": ["id"]}, LATE + 102),
        ("word", {"categorical": ["word"]}, LATE - 898),
        ("when", {"parse_dates": ["when"]}, LATE + 2),
    ],
)
def test_otherwise_a_pipe_is_refused_with_the_option_that_works(name, options, line):
    with pytest.raises(mm.ParseError, match=rf"read only once; pass {next(iter(options))}=\['{name}'\]") as refusal:
        mm.convert(pipe(name), "out.npy")
    assert (refusal.value.line, os.listdir()) == (line, ["pipe"])
    from_pipe = mm.convert(pipe(name), "out.npy", **options).to_pandas()
    pd.testing.assert_frame_equal(from_pipe, mm.convert(file(name), "file.npy", dtype="f8", **options).to_pandas())


def test_a_stream_is_refused_in_the_same_way():
    stream = pa.table({"x": [1.0] * ROWS, "id": [1] * (ROWS - 1) + [2**60 + 1]})
    with pytest.raises(ValueError, match=r"read only once; pass side_columns=\['id'\]"):
        mm.convert(pa.RecordBatchReader.from_batches(stream.schema, iter(stream.to_batches(100))), "out.npy")


@pytest.mark.usefixtures("small_steps")
@pytest.mark.parametrize("block", [6, 20], ids=["in the first pass", "in the second"])
def test_a_conversion_that_was_stopped_goes_on_to_the_same_result(block, restarts):
    source = file("digits", "id", "when", "name")
    mm.convert(source, "unbroken.npy")
    restarts.clear()
    with after_block(block, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        mm.convert(source, "out.npy")
    assert len(restarts) == (block > 6)
    with going_on():
        mm.convert(source, "out.npy")
    assert contents("out.npy") == contents("unbroken.npy")


@pytest.mark.parametrize("name", ["digits", "id"])
def test_a_large_source_that_needs_float64_says_so_once(name, configure):
    configure(costly_float64_bytes=ROWS * 8)
    with warnings.catch_warnings(record=True, action="always") as caught:
        mm.convert(file(name), "out.npy")
    said = [str(warning.message) for warning in caught]
    assert len(said) == (name == "digits")
    assert all(words in text for text in said for words in ["'digits'", "kB", 'dtype="float32"'])
