"""Threads, files and workers merge their warnings in the same way."""

import pickle
import time
import warnings
from collections import Counter

import pytest

import mmapmatrix as mm
from mmapmatrix._base.threads import ordered_map
from mmapmatrix._base.warnings import WarningKind, WarningTotal, collecting_warnings, emit, merging_warnings, warn


def tell_of(number):
    time.sleep(0.01 * (number == 0))  # so that the first is not the first to finish
    warn(WarningKind.KEPT_AS_TEXT, f"title in {number}", f"file {number}")
    warn(WarningKind.ROUNDED_INTEGERS, f"rounded {number // 2}")
    emit(WarningTotal(WarningKind.BAD_ROWS, Counter({"a": 1, f"b{number % 2}": 10}), in_words))


def in_words(counts):
    return ", ".join(f"{count} in {name!r}" for name, count in counts.items())


def in_turn():
    for number in range(10):
        tell_of(number)


def on_threads():
    list(ordered_map(tell_of, range(10), 4))


def on_workers():
    for number in range(10):
        with collecting_warnings() as warned, merging_warnings():
            tell_of(number)
        emit(*pickle.loads(pickle.dumps(warned)))


@pytest.mark.parametrize("run", [in_turn, on_threads, on_workers])
def test_they_merge_alike(run):
    with warnings.catch_warnings(record=True, action="always") as caught, merging_warnings():
        run()
    assert [str(warning.message) for warning in caught] == [
        "title in 0",
        "rounded 0",
        "rounded 1",
        "rounded 2",
        "10 in 'a', 50 in 'b0', 50 in 'b1'",
    ]


def test_a_warning_from_a_thread_points_at_the_caller(tmp_path):
    (tmp_path / "ids.csv").write_text("a,b\n16777217,1\n2,oops\n")
    with pytest.warns(mm.MatrixWarning) as caught:
        mm.convert(tmp_path / "ids.csv", tmp_path / "ids.npy", on_bad_lines="skip", dtype="float32")
    assert [warning.filename for warning in caught] == [__file__] * 2
