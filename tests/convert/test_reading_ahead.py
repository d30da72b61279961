"""Later files and row groups are read by threads that would otherwise wait, and nothing shows it but the time."""

import errno
import gzip
import os
import resource
import threading
import time
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from mmapmatrix._base import WarningKind, collecting_warnings, system, warn
from mmapmatrix._table.pieces import ReadAhead, SerialPieces, SpillFile
from tests.convert.stopping import OPTIONS, contents, write_table


@pytest.fixture
def shelved(monkeypatch, configure):
    """Reads as far ahead as is allowed before each split, with little memory for that. Gives what went to disk."""
    configure(
        text_piece_bytes=1000,
        least_lane_cells=1,
        parquet_piece_cells=100,
        read_ahead_bytes_a_thread=200,
        spill_file_bytes=5000,
    )
    sizes, put, current = [], SpillFile.put, ReadAhead._current

    def eager(self):
        while self.step():
            pass
        return current(self)

    monkeypatch.setattr(ReadAhead, "_current", eager)
    monkeypatch.setattr(system, "is_in_memory", lambda file: False)  # as the tests' own folder may be
    monkeypatch.setattr(SpillFile, "put", lambda self, data: sizes.append(len(data)) or put(self, data))
    return sizes


def archives(folder, count=6):
    return [write_table(folder / f"{at}.csv.gz", range(300 * at, 300 * at + 300)) for at in range(count)]


def converted(source, out, **options):
    mm.convert(source, out, overwrite=True, **options)
    return contents(out)


def values_of(found):
    return found["data"], found["labels"], found["categories"]


@pytest.mark.parametrize("threads", [1, 2, 32])
def test_archives_that_wait_on_the_disk(threads, shelved, tmp_path):
    paths, out = archives(tmp_path), tmp_path / "x.npy"
    texts = [gzip.decompress(path.read_bytes()) for path in paths]
    (whole := tmp_path / "whole.csv").write_bytes(texts[0] + b"".join(it.partition(b"\n")[2] for it in texts[1:]))
    descriptors = len(os.listdir("/dev/fd"))
    found = converted(paths, out, threads=threads, **OPTIONS)
    assert sum(shelved) > len(texts[0])
    assert len(os.listdir("/dev/fd")) <= descriptors + 2  # those of the matrix that was opened
    assert values_of(found) == values_of(converted(whole, out, **OPTIONS))
    assert {path.name for path in tmp_path.iterdir()} == {
        *(it.name for it in paths),
        whole.name,
        "x.npy",
        "x.npy.meta",
    }


@pytest.mark.parametrize("threads", [1, 2, 32])
def test_row_groups_that_wait_on_the_disk(threads, shelved, monkeypatch, tmp_path):
    monkeypatch.setattr("mmapmatrix._convert.sources.parquet.shared_out", lambda *_: None)
    rows = np.arange(900)
    frame = pd.DataFrame({"x": rows / 4, "city": pd.Categorical(rows % 7).map("c{}".format)}, [f"é{at}" for at in rows])
    frame[:500].to_parquet(tmp_path / "0.parquet", row_group_size=120)
    frame[500:].to_parquet(tmp_path / "1.parquet", row_group_size=70)
    m = mm.convert(tmp_path / "*.parquet", tmp_path / "x.npy", threads=threads, nrows=850)
    assert shelved
    assert m.index[:].tolist() == frame.index[:850].tolist()
    np.testing.assert_array_equal(m[:], np.column_stack([rows / 4, rows % 7])[:850])


def test_few_descriptors_are_enough(shelved, tmp_path):
    paths = [write_table(tmp_path / f"{at}.csv.gz", range(60 * at, 60 * at + 60)) for at in range(60)]
    expected = converted(paths, tmp_path / "x.npy", threads=1, **OPTIONS)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(os.listdir("/dev/fd")) + 30, limits[1]))
    try:
        found = converted(paths, tmp_path / "x.npy", threads=32, **OPTIONS)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert found == expected


def test_nothing_waits_on_a_disk_that_is_memory(shelved, monkeypatch, tmp_path):
    monkeypatch.setattr(system, "is_in_memory", lambda file: True)
    assert len(mm.convert(archives(tmp_path), tmp_path / "x.npy", threads=2, **OPTIONS)) == 1800
    assert not shelved


def test_a_full_disk_only_ends_the_reading_ahead(shelved, monkeypatch, tmp_path):
    paths, out = archives(tmp_path), tmp_path / "x.npy"
    expected, refused = converted(paths, out, **OPTIONS), []

    def refuse(self, data):
        refused.append(len(data))
        raise OSError(errno.ENOSPC, "no room")

    monkeypatch.setattr(SpillFile, "put", refuse)
    assert converted(paths, out, threads=1, **OPTIONS) == expected
    assert len(refused) == 1


@pytest.mark.parametrize("threads", [1, 2, 32])
def test_a_fault_in_a_later_file_waits_its_turn(threads, shelved, tmp_path):
    paths = archives(tmp_path)
    paths[1].write_bytes(gzip.compress(gzip.decompress(paths[1].read_bytes()) + b"z,oops,1,c\nz,1,1,c\n"))
    paths[2].write_bytes(paths[2].read_bytes()[:100])
    with pytest.raises(mm.ParseError, match="1.csv.gz, line 302"):
        mm.convert(paths, tmp_path / "x.npy", threads=threads, **OPTIONS)


def test_two_archives_are_unpacked_at_once(monkeypatch, configure, tmp_path):
    """The first file goes on only once another thread has read from the second."""
    from mmapmatrix._text.stream import TextStream

    paths, has_read_second, next_records = archives(tmp_path, 2), threading.Event(), TextStream.next_records
    configure(text_piece_bytes=1000)

    def held_back(self, *arguments):
        if self.source.name.endswith("1.csv.gz"):
            has_read_second.set()
        elif self.offset > 500:
            assert has_read_second.wait(30)
        return next_records(self, *arguments)

    monkeypatch.setattr(TextStream, "next_records", held_back)
    # The thread that has the first split comes back to find the other one busy.
    m = mm.convert(paths, tmp_path / "x.npy", threads=2, exclude="city", transform=lambda x: time.sleep(0.02) or x)
    assert len(m) == 600


@dataclass
class Held:
    name: str
    held_bytes: int = 10


def test_without_a_disk_it_stops_at_its_memory_and_tells_in_order(configure):
    configure(read_ahead_bytes_a_thread=15)
    read = []

    def splits(letter):
        for number in range(5):
            warn(WarningKind.BAD_ROWS, name := f"{letter}{number}")
            read.append(name)
            yield Held(name)

    ahead = ReadAhead([SerialPieces(splits(letter)) for letter in "abc"], 2, None, 100)
    with collecting_warnings() as warnings:
        in_order = iter(ahead)
        names = [next(in_order).name]
        while ahead.step():
            pass
        assert read == ["a0", "b0", "b1", "b2"]
        names += [split.name for split in in_order]
    assert names == [warning.text for warning in warnings] == [f"{letter}{at}" for letter in "abc" for at in range(5)]
