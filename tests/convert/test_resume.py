"""A stopped conversion goes on and ends as an unbroken one does, or starts afresh and says why."""

import os
import re
import shutil

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._convert import checkpoint
from tests.convert.stopping import (
    FLAGS,
    LABELS,
    OPTIONS,
    ROWS,
    after_block,
    contents,
    going_on,
    press_ctrl_c,
    write_table,
)

pytestmark = pytest.mark.usefixtures("small_steps")


@pytest.fixture
def source(tmp_path):
    return write_table(tmp_path / "table.csv")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "x.npy"


def unbroken(source, out, **options):
    path = out.with_stem("unbroken")
    mm.convert(source, path, overwrite=True, **options)
    return contents(path)


def interrupt(source, out, block, **options):
    with after_block(block, press_ctrl_c), pytest.raises(KeyboardInterrupt) as stopped:
        mm.convert(source, out, **options)
    assert not out.exists()
    return stopped.value


def resume(source, out, **options):
    """Checks that the rows before the checkpoint are not written again. Gives how many they are."""
    with after_block(None, None) as written, going_on() as log:
        matrix = mm.convert(source, out, **options)
    said = log.getvalue()
    kept = re.search(rf"going on after ([\d,]+) rows, from the checkpoint in {out}\.partial", said)
    assert kept, said
    assert sum(written) + int(kept[1].replace(",", "")) == len(matrix) > sum(written)
    assert not os.path.exists(f"{out}.partial")
    return len(matrix) - sum(written)


def assert_starts_afresh(source, out, reason, **options):
    with pytest.warns(mm.MatrixWarning, match=rf"starting afresh.* {out}\.partial: .*{reason}"):
        mm.convert(source, out, **options)
    assert contents(out) == unbroken(source, out, **options)
    assert not os.path.exists(f"{out}.partial")


@pytest.mark.parametrize("name", ["table.csv", "table.csv.gz"])
@pytest.mark.parametrize(("labels", "kind"), list(zip(LABELS, "OiM", strict=True)))
def test_after_ctrl_c(name, labels, kind, out, tmp_path):
    source = write_table(tmp_path / name, labels=labels)
    stopped = interrupt(source, out, 10, **OPTIONS)
    assert f"kept in {out}.partial" in stopped.__notes__[0]
    resume(source, out, **OPTIONS)
    assert contents(out) == unbroken(source, out, **OPTIONS)
    assert mm.open(out).index[:].dtype.kind == kind


@pytest.mark.parametrize(("first", "then"), [(8192, 4096), (4096, 8192)])
def test_labels_that_lie_elsewhere_in_their_file_are_not_taken_up(first, then, source, out, configure):
    configure(hdf5_headroom_bytes=first)
    interrupt(source, out, 10, **OPTIONS)
    configure(hdf5_headroom_bytes=then)
    assert_starts_afresh(source, out, "version of mmapmatrix has changed", **OPTIONS)


def test_after_ctrl_c_on_the_command_line(source, out, cli):
    with after_block(10, press_ctrl_c):
        status, _, errors = cli("convert", source, "-o", out, *FLAGS)
    assert status == 130
    assert errors.startswith(f"interrupted. The work so far is kept in {out}.partial")
    with going_on():
        status, _, errors = cli("convert", source, "-o", out, *FLAGS)
    assert (status, errors) == (0, "")
    assert contents(out) == unbroken(source, out, **OPTIONS)


def test_from_every_checkpoint_of_several_files(out, tmp_path):
    parts = {"a.csv": range(0), "b.csv": range(480), "c.csv.gz": range(480, 1500), "d.csv": range(0)}
    parts |= {f"e{start}.csv": range(start, start + 60) for start in range(1500, 1800, 60)}
    sources = [write_table(tmp_path / name, rows) for name, rows in parts.items()]
    with after_block(None, None) as blocks:
        expected = unbroken(sources, out, **OPTIONS)
    for block in range(5, len(blocks) + 1, 4):
        target = out.with_stem(str(block))
        interrupt(sources, target, block, **OPTIONS)
        assert resume(sources, target, **OPTIONS) == sum(blocks[: block - 1])
        assert contents(target) == expected


def test_twice_and_with_other_threads(source, out):
    interrupt(source, out, 6, threads=1, **OPTIONS)
    with going_on():
        interrupt(source, out, 7, threads=5, **OPTIONS)
    with after_block(None, None) as blocks:
        expected = unbroken(source, out, threads=2, **OPTIONS)
    assert resume(source, out, threads=3, **OPTIONS) == sum(blocks[:8])
    assert contents(out) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"usecols": ["x0"]},
        {**OPTIONS, "nrows": 2000},
        {**OPTIONS, "encoding": "cp1252"},
        {**OPTIONS, "dtype": "float64", "columns": ["a", "b", "c"]},
    ],
    ids=lambda options: list(options)[-1],
)
def test_with_other_options(options, source, out):
    interrupt(source, out, 10, **options)
    resume(source, out, **options)
    assert contents(out) == unbroken(source, out, **options)


def test_with_like_new_categories_keep_their_codes(source, out, tmp_path):
    like = mm.convert(source, tmp_path / "like.npy", nrows=200, **OPTIONS)
    expected = unbroken(source, out, like=like)
    assert mm.open(out.with_stem("unbroken")).categories != like.categories
    interrupt(source, out, 10, like=like)
    resume(source, out, like=like)
    assert contents(out) == expected


@pytest.fixture(params=["labelled.npy", "labelled.h5", "plain.npy", "table.parquet"])
def binary_source(request, source, configure):
    """Gives a function that writes one, with its values multiplied, and gives its path."""
    configure(matrix_piece_bytes=1200)
    path = source.with_name(request.param)

    def write(factor=1):
        if path.stem == "labelled":
            mm.convert(source, path, overwrite=True, transform=lambda rows: rows * [factor, 1, 1], **OPTIONS)
        elif path.stem == "plain":
            np.save(path, np.arange(3 * ROWS, dtype="float32").reshape(-1, 3) * factor)
        else:
            frame = pytest.importorskip("pandas").read_csv(
                source, index_col="id", dtype={"x0": "float32", "y": "float32"}
            )
            frame.assign(x0=frame["x0"] * factor).to_parquet(path, row_group_size=100)
        os.utime(path, (factor, factor))
        return path

    return write


@pytest.mark.filterwarnings("ignore:.*becomes the codes of categories")
def test_from_a_matrix_or_parquet(binary_source, out):
    source = binary_source()
    interrupt(source, out, 10)
    resume(source, out)
    assert contents(out) == unbroken(source, out)


@pytest.mark.filterwarnings("ignore:.*becomes the codes of categories")
def test_a_changed_matrix_or_parquet_starts_afresh(binary_source, out):
    interrupt(binary_source(), out, 10)
    assert_starts_afresh(binary_source(2), out, "has changed")


def test_a_view_goes_on_only_as_the_same_view(source, out, tmp_path, configure):
    configure(matrix_piece_bytes=1200)
    path = tmp_path / "whole.npy"
    mm.convert(source, path, **OPTIONS)

    def half(seed):
        return mm.open(path).split(0.5, 0.5, seed=seed)[0]

    interrupt(half(0), out, 10)
    resume(half(0), out)
    assert contents(out) == unbroken(half(0), out)
    interrupt(half(0), out.with_stem("y"), 10)
    assert_starts_afresh(half(1), out.with_stem("y"), "source has changed")


def add_bad_row(source, line):
    lines = source.read_bytes().splitlines(keepends=True)
    source.write_bytes(b"".join([*lines[: line - 1], b"bad,1,2,nowhere,3\n", *lines[line - 1 :]]))


def test_after_a_bad_row(source, out, cli):
    add_bad_row(source, 2000)
    status, _, errors = cli("convert", source, "-o", out, *FLAGS)
    assert status == 1
    assert re.search(rf"line 2000.*kept in {out}\.partial", errors)
    with going_on(), pytest.raises(mm.ParseError) as again:
        mm.convert(source, out, **OPTIONS)
    assert again.value.line == 2000
    with going_on():
        status, _, errors = cli("convert", source, "-o", out, *FLAGS, "--on-bad-lines", "skip")
    assert status == 0
    assert re.search("skipped 1 bad row.*line 2000", errors)
    with pytest.warns(mm.MatrixWarning, match="skipped 1 bad row"):
        assert contents(out) == unbroken(source, out, on_bad_lines="skip", **OPTIONS)
    assert len(mm.open(out)) == ROWS


def test_rows_that_were_skipped_do_not_pass_a_strict_rerun(source, out):
    add_bad_row(source, 100)
    interrupt(source, out, 10, on_bad_lines="skip", **OPTIONS)
    with (
        pytest.warns(mm.MatrixWarning, match="afresh.*on_bad_lines"),
        pytest.raises(mm.ParseError, match="line 100"),
    ):
        mm.convert(source, out, **OPTIONS)


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "float64"},
        {"columns": ["a", "b", "c"]},
        {"na_values": ["1"]},
        {"nrows": 2000},
        {"exclude": ["y"]},
        {"transform": abs},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_option_starts_afresh(change, source, out):
    interrupt(source, out, 10, **OPTIONS)
    assert_starts_afresh(source, out, next(iter(change)), **OPTIONS, **change)


@pytest.mark.parametrize("changed", [0, 1])
def test_a_changed_source_starts_afresh(changed, out, tmp_path):
    sources = [write_table(tmp_path / "a.csv", range(300)), write_table(tmp_path / "b.csv")]
    interrupt(sources, out, 10, **OPTIONS)
    sources[changed].write_bytes(sources[changed].read_bytes().replace(b",1,c0\n", b",2,c0\n"))
    assert_starts_afresh(sources, out, f"{sources[changed]} has changed", **OPTIONS)


def test_another_source_starts_afresh(source, out, tmp_path):
    interrupt(source, out, 10, **OPTIONS)
    assert_starts_afresh(shutil.copy2(source, tmp_path / "other.csv"), out, "sources has changed", **OPTIONS)


def test_another_release_starts_afresh(source, out, monkeypatch):
    interrupt(source, out, 10, **OPTIONS)
    monkeypatch.setattr(checkpoint, "__version__", "999")
    assert_starts_afresh(source, out, "version of mmapmatrix has changed", **OPTIONS)


@pytest.mark.parametrize("name", ["checkpoint", "data", "index", "index_text"])
def test_cut_off_leftovers_start_afresh(name, source, out):
    interrupt(source, out, 10, **OPTIONS)
    os.truncate(f"{out}.partial/{name}", 200)
    assert_starts_afresh(source, out, "damaged|shorter", **OPTIONS)


def test_a_mistyped_rerun_costs_no_work(source, out):
    interrupt(source, out, 10, **OPTIONS)
    with pytest.raises(ValueError, match=rf"(?s)town.*kept in {out}\.partial"):
        mm.convert(source, out, index_col="id", categorical=["town"])
    resume(source, out, **OPTIONS)


@pytest.mark.parametrize(("name", "block"), [("x.npy", 2), ("x.h5", 10)])
def test_with_no_checkpoint_nothing_is_left(name, block, source, tmp_path):
    stopped = interrupt(source, tmp_path / name, block, **OPTIONS)
    assert not hasattr(stopped, "__notes__")
    assert os.listdir(tmp_path) == [source.name]
