"""`convert` does not pass damage on, and stored statistics do not outlive an edit."""

import os
import shutil

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import mmapmatrix as mm
from mmapmatrix._store.checksums import Blocks, SideChecksum
from mmapmatrix._store.hdf5 import DecodedStore
from tests.matrices import write_matrix
from tests.store.test_damage import LARGE, each_format, flip, write_large

pytestmark = pytest.mark.usefixtures("in_a_folder")

DAMAGED = "rows 14,000 to 15,999 is wrong.*anyway"


def edit(name, row=14_500):
    """Change one value with another tool, outside the sample that `open` checks."""
    if name.endswith(".npy"):
        (rows := np.load(name, mmap_mode="r+"))[row, 0] = 1e6
        rows.flush()
    else:
        with h5py.File(name, "r+") as file:
            file["data"][row, 0] = 1e6


@pytest.fixture
def damaged(configure):
    write_large("x.npy", configure)
    edit("x.npy")
    return mm.open("x.npy")


@each_format
@pytest.mark.parametrize("out", ["out.npy", "out.csv"])
def test_a_damaged_matrix_is_not_copied(name, compression, out, configure):
    write_large(name, configure, compression)
    edit(name)
    with pytest.raises(mm.FormatError, match=f"{name} is damaged.*{DAMAGED}"):
        mm.convert(name, out)
    assert not os.path.exists(out)


def test_the_advice_stores_the_values_as_they_are(damaged):
    with mm.create("out.npy", columns=damaged.columns) as writer:
        for batch in damaged.batches(10_000):
            writer.append(batch)
    assert_array_equal(mm.open("out.npy")[:], np.load("x.npy"))


VIEWS = {
    "slice": lambda m, rows: m.select(slice(rows[0], rows[-1] + 1)),
    "list": lambda m, rows: m.select([39_999, *rows, 0], columns=[3]),
    "parts": lambda m, rows: mm.open([write_matrix("y.npy", LARGE[:5]), m]).select([0, *np.add(rows, 5)]),
    "views": lambda m, rows: mm.open([m.select([0]), m.select(rows)]),
    "left of a join": lambda m, rows: m.select(rows).join(pd.DataFrame({"y": [1.0, 2.0]})),
    "right of a join": lambda m, rows: write_matrix("y.npy", [[1.0], [2.0]], ["y"]).join(m.select(rows)),
}


@pytest.mark.parametrize("make", VIEWS.values(), ids=VIEWS)
def test_a_view_is_refused_only_if_it_has_rows_of_a_damaged_block(make, damaged):
    with pytest.raises(mm.FormatError, match=DAMAGED):
        mm.convert(make(damaged, [13_999, 14_000]), "out.npy")
    sound = make(damaged, [13_998, 13_999])
    assert_array_equal(mm.convert(sound, "out.npy")[:], sound[:])


def test_a_join_by_label_checks_the_rows_that_match(configure):
    configure(matrix_piece_bytes=32_000)
    mm.convert(write_matrix("whole.npy", LARGE, index=np.arange(len(LARGE))), "x.npy")
    edit("x.npy")
    with pytest.raises(mm.FormatError, match=DAMAGED):
        mm.convert(write_matrix("y.npy", [[1.0]], ["y"], index=[14_000]).join(mm.open("x.npy")), "out.npy")
    assert len(mm.convert(write_matrix("y.npy", [[1.0]], ["y"], index=[16_000]).join(mm.open("x.npy")), "out.npy")) == 1


def test_each_block_that_is_needed_is_checked_once(configure, monkeypatch):
    write_large("x.npy", configure)
    configure(matrix_piece_bytes=5000)
    checked, is_sound = [], Blocks.is_sound
    monkeypatch.setattr(Blocks, "is_sound", lambda self, block, **how: checked.append(block) or is_sound(self, block))
    mm.convert("x.npy", "whole.npy", threads=1)
    assert checked == list(range(20))
    mm.convert(mm.open("x.npy").select([39_000, 5, 6, 8000]), "some.npy", threads=1)
    assert checked[20:] == [0, 4, 19]


def test_a_cluster_checks_too(damaged, client):
    with pytest.raises(mm.FormatError, match=DAMAGED):
        mm.convert(damaged, "parts", client=client)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("name", ["x.npy", "x.h5"])
@pytest.mark.parametrize(("text", "way_on"), [(b"label 5", {"index_col": None}), (b"note 5", {"exclude": "note"})])
def test_a_damaged_side_column_is_not_copied(text, way_on, name, is_long, configure):
    table = pd.DataFrame({"x": 1.0, "note": [f"note {at}" for at in range(9)]}, [f"label {at}" for at in range(9)])
    mm.convert(table, name, side_columns=["note"])
    holder = name.replace(".npy", ".npy.meta")
    with open(holder, "rb") as file:
        flip(holder, file.read().index(text), 1)
    if is_long:
        configure(checked_label_bytes=0)
    ((option, value),) = way_on.items()
    with pytest.raises(mm.FormatError, match=f"checksum of its .* is wrong.*{option}={value!r}.*anyway"):
        mm.convert(name, "out.npy")
    assert len(mm.convert(name, "out.npy", **way_on)) == 9


def test_a_long_side_column_is_checked_as_it_is_read(configure, monkeypatch):
    mm.convert(pd.DataFrame({"x": 1.0}, [f"label {at}" for at in range(1000)]), "x.npy")
    configure(checked_label_bytes=0, matrix_piece_bytes=1000)
    steps, advance = [], SideChecksum._advance
    monkeypatch.setattr(SideChecksum, "_advance", lambda self, stops: steps.append(stops[0]) or advance(self, stops))
    assert mm.convert("x.npy", "out.npy", threads=1).index[999] == "label 999"
    assert len(steps) > 3
    assert steps == sorted(steps)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_npz_is_not_copied(save):
    save("x.npz", LARGE)
    flip("x.npz", 300_000)
    with pytest.raises(mm.FormatError, match="damaged"):
        mm.convert("x.npz", "out.npy")


def age(path, seconds):
    os.utime(path, ns=(0, os.stat(path).st_mtime_ns - int(seconds * 1e9)))


def test_statistics_are_measured_after_an_edit_in_place(damaged):
    age("x.npy.meta", 2.1)
    write_matrix("y.npy", LARGE[:5])
    assert mm.open("x.npy").max() == mm.open("*.npy").max() == mm.open("x.npy").stats.max[0] == 1e6


def test_statistics_are_measured_after_an_edit_of_an_open_file(configure):
    write_large("x.npy", configure)
    age("x.npy", 1)
    matrix = mm.open("x.npy")
    edit("x.npy")
    assert matrix.max() == 1e6


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_statistics_are_measured_after_an_edit_of_an_h5(compression, configure):
    write_large("x.h5", configure, compression)
    assert mm.open("x.h5")._view.known_moments is not None
    edit("x.h5")
    shutil.copy("x.h5", "plain.h5")
    shutil.copy2("x.h5", "timed.h5")
    assert [mm.open(name).max() for name in ["x.h5", "plain.h5", "timed.h5", "*.h5"]] == [1e6] * 4


def test_a_copy_of_an_h5_keeps_its_statistics_with_its_time():
    write_matrix("x.h5", LARGE)
    shutil.copy("x.h5", "plain.h5")
    shutil.copy2("x.h5", "timed.h5")
    assert mm.open("timed.h5")._view.known_moments is not None
    assert_array_equal(mm.open("plain.h5").stats.max, LARGE.max(0))


def test_a_conversion_decodes_each_chunk_once_for_all_its_checking(configure, monkeypatch):
    write_large("x.h5", configure, "gzip")
    configure(matrix_piece_bytes=50_000)
    decoded, decode = [], DecodedStore.decode
    monkeypatch.setattr(DecodedStore, "decode", lambda self, chunk: decoded.append(chunk) or decode(self, chunk))
    mm.convert("x.h5", "out.npy", threads=1)
    assert decoded == list(range(20))


def test_our_own_files_keep_their_statistics_however_long_the_meta_takes():
    write_matrix("x.npy", LARGE)
    assert os.stat("x.npy").st_mtime_ns == os.stat("x.npy.meta").st_mtime_ns
    age("x.npy.meta", 2)
    assert mm.open("x.npy")._view.known_moments is not None


def test_parts_that_were_copied_after_their_metas_still_open_together():
    write_matrix("a.npy", np.int64([[3]]), ["k"])
    write_matrix("b.npy", [[0.5]], ["k"])
    write_matrix("c.npy", [[np.nan]], ["k"])
    write_matrix("d.npy", [[0.0]], ["k"], categories={"k": ("x",)})
    for name in "abcd":
        age(f"{name}.npy.meta", 60)
    assert mm.open("[ab].npy")[:].tolist() == [[3], [0.5]]
    assert mm.open("[cd].npy").categories == {"k": ("x",)}
