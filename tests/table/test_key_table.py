"""The hash table and the sort of keys, against Python's dict and `sorted`."""

import numpy as np
import pytest

from mmapmatrix._table.keys import ABSENT, KeyTable, Tally, rows_of, sorting_order, text_ranks
from mmapmatrix._table.side_columns import EMPTY_TEXT, NumberColumn, TextColumn, concatenated

DTYPES = ["i1", "u2", ">i4", "i8", "u8", "f2", "f4", "f8", "g", "c16", "?", "M8[s]", "m8[ns]", "text"]


def random_texts(random, rows):
    stems = ["", "a", "a\0", "é", "abcdef", "abcdefg", "a long start that many of them share, ", "x" * 15, "\U0001f600"]
    return [stems[stem] + str(end)[1:] for stem, end in random.integers(0, [len(stems), 130], (rows, 2))]


def column(kind, random, rows):
    if kind == "text":
        return TextColumn.of(random_texts(random, rows), EMPTY_TEXT)
    return random.integers(-100, 100, 2 * rows).astype(kind)[::2]


def as_tuples(keys):
    return list(zip(*(it.values.tolist() if isinstance(it, TextColumn) else it.tolist() for it in keys), strict=True))


@pytest.mark.parametrize("kinds", [*([kind] for kind in DTYPES), ["i1", "?"], ["text", "f4", "text"], ["?"] * 5])
def test_numbers_follow_the_first_rows(kinds):
    random, table, tally, known, seen = np.random.default_rng(0), KeyTable("testing"), Tally(), {}, []
    for rows in 0, 1, 40, 700:
        keys = [column(kind, random, rows) for kind in kinds]
        found = table.find(keys)
        assert found.tolist() == [known.get(key, ABSENT) for key in as_tuples(keys)]
        seen += (expected := [known.setdefault(key, len(known)) for key in as_tuples(keys)])
        assert table.add(keys, found if rows == 40 else None).tolist() == expected
        tally.add(table.find(keys), len(table))
    assert as_tuples(table.keys()) == list(known)
    assert tally.counts.tolist() == np.bincount(seen).tolist()


@pytest.mark.parametrize("is_text", [False, True])
def test_a_table_beyond_the_cache_finds_what_it_has(is_text):
    values = np.random.default_rng(0).permutation(100_000) << 20
    keys = [NumberColumn(values).spelled() if is_text else values]
    table = KeyTable.of(rows_of(keys, np.arange(120_000) // 2))
    assert np.array_equal(table.find(keys), np.where(np.arange(100_000) < 60_000, np.arange(100_000), ABSENT))
    assert table.find_one(b"%d" % values[77] if is_text else int(values[77])) == 77


def test_zeros_are_one_key_and_so_are_missing_values():
    assert KeyTable("testing").add([np.array([0.0, np.nan, -0.0, -np.nan])]).tolist() == [0, 1, 0, 1]
    texts = concatenated([TextColumn.of(["", "a", ""]), TextColumn.of([""], EMPTY_TEXT)])
    assert KeyTable("testing").add([texts]).tolist() == [0, 1, 0, 2]
    assert text_ranks(texts).tolist() == [2, 1, 2, 0]


def test_a_table_is_refused_before_it_outgrows_the_memory(configure):
    configure(free_memory=1 << 20)
    table = KeyTable("testing", "do less")
    table.expect(10_000_000)
    with pytest.raises(MemoryError, match=r"testing, with some 10,000,000 different values, needs .* do less"):
        table.add([np.arange(3)])


@pytest.mark.parametrize("kind", [kind for kind in DTYPES if kind != "c16"])
def test_sorting_is_stable_and_goes_by_the_first_column_first(kind):
    random = np.random.default_rng(1)
    keys = [column(kind, random, 3000), column("text", random, 3000)]
    assert sorting_order(keys).tolist() == sorted(range(3000), key=as_tuples(keys).__getitem__)


def test_missing_values_sort_last():
    gaps = NumberColumn.with_gaps(np.array([0, 5, -5]), np.array([True, False, False]))
    for values in gaps, np.array([np.nan, np.inf, -np.inf], "f4"), np.array(["NaT", "2024", "1900"], "M8[s]"):
        assert sorting_order([values]).tolist() == [2, 1, 0]


def test_texts_compare_as_strings_do():
    texts = random_texts(np.random.default_rng(2), 500)
    for bound in "", "a", "a\0", "abcdefg1", "a long start that many of them share, 2", "é":
        expected = [(text > bound) - (text < bound) for text in texts]
        assert TextColumn.of(texts, EMPTY_TEXT).compared(bound).tolist() == expected


@pytest.mark.parametrize("dtype", ["i2", ">i4", "i8", "u8", "f4", "f8"])
def test_dense_whole_numbers_mix_with_any_others(dtype):
    random = np.random.default_rng(0)
    first = random.integers(0 if dtype == "u8" else -500, 3000, 5000).astype(dtype)
    later = random.integers(0, 9000, 5000).astype(dtype)
    if first.dtype.kind == "f":
        later[::7] = np.resize([np.nan, np.inf, -0.0, 0.5, 1e-30, -1e30, 2.0**53], len(later[::7]))
    else:
        later[::7] = np.resize(np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype), len(later[::7]))
    table, known = KeyTable("testing"), {}
    for keys in (first, later):
        plain = [key if key == key else None for key in keys.tolist()]
        found = table.find([keys])
        assert found.tolist() == [known.get(key, ABSENT) for key in plain]
        assert table.add([keys], found).tolist() == [known.setdefault(key, len(known)) for key in plain]
    assert [key if key == key else None for key in table.keys()[0].tolist()] == list(known)
