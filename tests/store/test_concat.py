"""Many files as one matrix. The contract suite covers reading them."""

import os
import resource

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mmapmatrix as mm
from mmapmatrix._view.view import View
from tests.matrices import write_matrix

pytestmark = pytest.mark.usefixtures("in_a_folder")


def with_labels(*parts):
    for number, labels in enumerate(parts):
        write_matrix(f"{number}.npy", np.full((len(labels), 1), number), index=labels)
    return mm.open(".")


def with_categories(*parts):
    for number, words in enumerate(parts):
        write_matrix(f"{number}.npy", [[0.0]], ["city"], categories=words and {"city": tuple(words)})
    return mm.open(".")


def test_a_glob_a_folder_and_a_list(tmp_path):
    write_matrix("part-10.npy", [[10]])
    write_matrix("part-2.h5", [[2]])
    np.savez("part-3.npz", x=[[3]], y=[[0]])
    (tmp_path / "_SUCCESS").touch()
    assert mm.open(["part-10.npy", tmp_path / "part-2.h5"])[:, 0].tolist() == [10, 2]
    assert mm.open(["part-3.npz", "part-10.npy"], key="x")[:, 0].tolist() == [3, 10]
    np.savez("part-3.npz", x=[[3]])
    assert mm.open("*")[:, 0].tolist() == mm.open(tmp_path)[:, 0].tolist() == [2, 3, 10]
    with pytest.raises(ValueError, match="key has no meaning"):
        mm.open("*.npy", key="x")


@pytest.mark.parametrize(
    ("values", "columns", "message"),
    [
        ([[1.0]], ["a"], "it has 1 columns, not 2"),
        ([[1.0, 2]], ["b", "a"], "its column 1 is 'b', not 'a'"),
    ],
)
def test_a_part_that_disagrees_is_named(values, columns, message):
    write_matrix("1.npy", [[1.0, 2]], ["a", "b"])
    write_matrix("2.npy", [[1.0, 2]], ["a", "b"])
    write_matrix("3.npy", values, columns)
    with pytest.raises(mm.FormatError, match=f"3.npy cannot be opened with .*1.npy: {message}"):
        mm.open(".")


def test_a_part_that_lost_its_names_is_named():
    write_matrix("1.npy", [[1.0]], ["a"])
    np.save("2.npy", [[1.0]])
    with pytest.raises(mm.FormatError, match=r"2\.npy has no column names"):
        mm.open(".")


def test_statistics_merge_without_a_pass(monkeypatch):
    values = np.random.default_rng(0).normal(1e6, 3, (500, 2))
    values[:100, 1] = np.nan
    for number, piece in enumerate(np.split(values, [0, 90, 91])):
        write_matrix(f"{number}.npy", piece)
    monkeypatch.delattr(View, "read")
    stats = mm.open(".").stats
    assert stats.missing.tolist() == [0, 100]
    assert_allclose(stats.std, np.nanstd(values, axis=0), rtol=1e-9)
    assert_allclose(mm.open("1.npy").stats.count, [90, 0])
    with pytest.raises(AttributeError, match="read"):  # which shows that a pass would have failed
        _ = mm.open(".").select(slice(5)).stats


def test_labels_run_across_files():
    write_matrix("1-empty.npy", np.zeros((0, 1), int))
    matrix = with_labels(["a", "b"], ["c"], ["b", "d"])
    assert list(matrix.index[::-1]) == list("dbcba")
    assert matrix.loc[["d", "b", "c"], 0].tolist() == [2, 0, 2, 1]


def test_labels_of_different_kinds_become_text():
    matrix = with_labels([7, 2**62 + 1], ["007"])
    assert list(matrix.index) == ["7", str(2**62 + 1), "007"]
    assert {type(label) for label in matrix.index} == {str}
    assert matrix.loc["007", 0] == 1


def test_times_take_the_finest_unit_or_are_refused():
    index = with_labels(np.array(["2024-01-01", "NaT", "9999-01-01"], "M8[D]"), np.array([5], "M8[ns]")).index
    assert_array_equal(index[[0, 1, 3]], np.array(["2024-01-01", "NaT", 5], "M8[ns]"), strict=True)
    with pytest.raises(mm.FormatError, match="outside datetime64"):
        index[2]


def test_times_beside_other_labels_are_refused():
    with pytest.raises(mm.FormatError, match=r"0\.npy has text as row labels, but .*1\.npy has times; .*index_col"):
        with_labels(["007"], np.array(["2024-01-01"], "M8[D]"))


def test_labels_in_some_files_only_are_refused():
    write_matrix("bare.npy", [[1]])
    with pytest.raises(mm.FormatError, match=r"bare\.npy has none"):
        with_labels(["a"])
    assert mm.open([mm.convert("0.npy", "unlabelled.npy", index_col=None), "bare.npy"]).shape == (2, 1)


def test_categories_that_only_grew_are_merged():
    write_matrix("unknown.npy", [[np.nan]], ["city"])
    assert with_categories("ab", "abc", "a").categories == {"city": ("a", "b", "c")}


def test_other_categories_are_added_as_they_appear():
    m = with_categories("ba", "ca", "d")
    assert (m.categories, m[:, 0].tolist()) == ({"city": ("b", "a", "c", "d")}, [0, 2, 3])


def test_categories_and_numbers_are_refused():
    with pytest.raises(mm.FormatError, match=r"categories in .*0\.npy but numbers in .*1\.npy"):
        with_categories("ab", None)


def test_a_stale_meta_among_parts_is_named():
    for number in range(3):
        write_matrix(f"{number}.npy", [[1.0]])
    np.save("1.npy", [[2.0]])
    with pytest.raises(mm.FormatError, match=r"1\.npy\.meta belongs to other data"):
        mm.open(".")


@pytest.mark.parametrize("source", ["s3://bucket/*.npy", ["https://127.0.0.1/x.npy?signature=secret"], "-"])
@pytest.mark.parametrize("action", [mm.open, mm.verify])
def test_only_local_files_can_be_mapped(action, source):
    with pytest.raises(ValueError, match="a memory map needs a local file") as refusal:
        action(source)
    assert "secret" not in str(refusal.value)


@pytest.mark.slow
def test_5000_parts_under_256_descriptors():
    write_matrix("0.npy", [[0]])
    write_matrix("1.h5", [[1]])
    write_matrix("2.h5", [[2]], compression="gzip")
    np.savez("3.npz", [[3]])
    np.save("4.npy", [[4]])
    names = ["{}.npy", "{}.h5", "{}.h5", "{}.npz", *["{}.npy"] * 11]
    kinds = [min(number % 15, 4) for number in range(5000)]  # over 256 of each kind
    for number, kind in list(enumerate(kinds))[5:]:
        for suffix in ("", ".meta") if kind == 0 else ("",):
            os.link(names[kind].format(kind) + suffix, names[kind].format(number) + suffix)
    usual = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, usual[1]))
    try:
        assert mm.open(".")[::-1, 0].tolist() == kinds[::-1]
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, usual)


def test_a_folder_of_hdf_files_opens_as_it_converts(tmp_path):
    for number in range(2):
        write_matrix(f"{number}.h5", [[number, 1.0]])
        os.rename(f"{number}.h5", f"{number}.hdf")
    assert mm.open(".")[:, 0].tolist() == [0, 1]
    write_matrix("2.h5", [[2.0, 1.0]])
    with pytest.raises(ValueError, match="whether './0.hdf', './1.hdf' belongs with './2.h5'.*glob"):
        mm.open(".")
    assert mm.open("*.h*")[:, 0].tolist() == [0, 1, 2]
