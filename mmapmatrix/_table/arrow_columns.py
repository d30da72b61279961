"""One Arrow column as numbers, vectors, or the cells of categories and side columns.

Arrow's tables and the columns of pandas that Arrow backs are both read here, so a type means the same in each.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from mmapmatrix._base import Array, DType, Mask, require
from mmapmatrix._native import kernels
from mmapmatrix._table.arrow import arrow_type, held_column, side_type_of, text_column
from mmapmatrix._table.casting import Unfit, cast_masked, loses_digits
from mmapmatrix._table.categories import MISSING, Listing, Words, as_text, spelled_decimal
from mmapmatrix._table.plan import FIRST_LISTS, Vector
from mmapmatrix._table.roles import FLOAT64
from mmapmatrix._table.side_columns import INTEGERS, TEXT, HeldColumn, SideType, TextColumn

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_FIRST_DECIMALS = 64


def value_type(kind: Any) -> Any:
    """The type of a column's values, however they are encoded."""
    if isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType):
        return value_type(kind.value_type)
    if isinstance(kind, pa.BaseExtensionType):
        return {"arrow.bool8": pa.bool_(), "arrow.json": kind.storage_type}.get(kind.extension_name, kind)
    if types.is_decimal(kind) and kind.bit_width < 128:  # Arrow lacks kernels for these, and casts some wrongly
        return pa.decimal128(kind.precision, kind.scale)
    return kind


def decoded(array: Any) -> Any:
    """A column in its `value_type`, but with views of texts and bytes laid end to end, as Arrow cannot pick those."""
    kind = array.type
    if types.is_dictionary(kind):
        return decoded(array.dictionary).take(array.indices)
    if types.is_run_end_encoded(kind):
        rows = np.arange(array.offset, array.offset + len(array))
        return decoded(array.values).take(np.searchsorted(array.run_ends.to_numpy(), rows, "right"))
    wanted = value_type(kind)
    if types.is_string_view(wanted) or types.is_binary_view(wanted):
        wanted = pa.large_string() if types.is_string_view(wanted) else pa.large_binary()
    return array if wanted == kind else getattr(array, "storage", array).cast(wanted)


def simpler(array: Any, period: str | None) -> Any:
    """Tensors as lists, or pandas' periods of the dtype `period` as their texts. Arrow only has their numbers."""
    array = getattr(array, "storage", array)
    if period is None:
        return array
    pandas = require("pandas", "notebook")
    ordinals = array.fill_null(pandas.NaT.value).to_numpy()
    texts = pandas.arrays.PeriodArray(ordinals, dtype=pandas.api.types.pandas_dtype(period)).astype(str)
    return pa.array(np.asarray(texts, object), pa.large_string(), mask=_nulls(array))


def is_text(kind: Any) -> bool:
    kind = value_type(kind)
    return bool(types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind))


def is_number(kind: Any) -> bool:
    tests = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_null)
    return any(test(value_type(kind)) for test in tests)


def is_vector(kind: Any) -> bool:
    return isinstance(kind, _LISTS) and is_number(kind.value_type)


def list_lengths(array: Any) -> list[int]:
    """The lengths of the first few lists that are not null."""
    lengths = _lengths(array)
    return list(lengths[lengths >= 0][:FIRST_LISTS].tolist())


def fits_float32(kind: Any) -> bool:
    """Whether float32 holds every value of a type of numbers, or of lists of them."""
    kind = kind.value_type if is_vector(kind) else value_type(kind)
    return bool(types.is_null(kind) or kind.bit_width <= (32 if types.is_floating(kind) else 16))


def integer_type(kind: Any) -> SideType | None:
    """The type that a column of integers has as a side column."""
    kind = value_type(kind)
    if types.is_unsigned_integer(kind) and kind.bit_width == 64:
        return SideType(np.dtype(np.uint64))
    return INTEGERS if types.is_integer(kind) or (types.is_decimal(kind) and kind.scale <= 0) else None


def elements(array: Any, vector: Vector) -> Any:
    """The wanted elements of each list, end to end, with nulls for a null list. Raises Unfit."""
    if types.is_null(array.type):
        return pa.nulls(len(array) * len(vector.elements))
    lengths = _lengths(array)
    is_present = lengths >= 0
    if (is_wrong := is_present & (lengths != vector.length)).any():
        row = int(is_wrong.argmax())
        raise vector.wrong_length(int(lengths[row]), row)
    flat = decoded(array.flatten())  # it leaves out the null lists
    if is_present.all() and vector.elements == list(range(vector.length)):
        return flat
    places = (np.cumsum(is_present) - 1)[:, np.newaxis] * vector.length + vector.elements
    return flat.take(pa.array(places.reshape(-1), mask=np.repeat(~is_present, len(vector.elements))))


def _lengths(array: Any) -> Array:
    """The length of each list, with -1 for a null."""
    lengths: Array = array.value_lengths().fill_null(-1).to_numpy()
    return lengths


def is_rounded_by_float32(array: Any) -> bool:
    """Whether float32 would change a value that has a fraction."""
    kind = value_type(array.type)
    if not types.is_float64(kind) and not (types.is_decimal(kind) and kind.scale > 0):
        return False
    return bool(loses_digits(numbers(array, np.dtype(np.float64), [0])[0]))


def numbers(array: Any, dtype: DType, columns: Sequence[int]) -> tuple[Array, list[int]]:
    """Rows of these `columns` in `dtype`, and the columns in which a whole number was rounded. Raises Unfit."""
    array, shape = decoded(array), (len(array) // len(columns), len(columns))
    is_null = _nulls(array)
    try:
        plain = _plain(array, dtype, is_null).reshape(shape)
    except Unfit as unfit:
        row, at = divmod(unfit.row, len(columns))
        raise Unfit(str(unfit), row, columns[at]) from None
    block = plain if is_null is None else np.ma.MaskedArray(plain, is_null.reshape(shape))
    values, rounded = cast_masked(block, dtype, columns)
    kind = array.type
    if types.is_decimal(kind) and plain.dtype.kind == "f":
        is_long = kind.scale <= 0 or _has_long_integer(array, plain.reshape(-1))
        return values, list(columns) if is_long else rounded
    return values, rounded


def _has_long_integer(decimals: Any, floats: Array) -> bool:
    """Whether float64 changes a whole number among decimals with a scale, in which some databases keep their ids."""
    large = np.flatnonzero(np.abs(floats) >= 2**53)
    cells = decimals.take(large).to_pylist() if len(large) else ()
    return any(cell == int(cell) != float(cell) for cell in cells)


def _nulls(array: Any) -> Mask | None:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None


def exact_numbers(array: Any) -> Array:
    """A column of numbers in their own dtype, masked where they are null. Decimals are integers if all of them fit."""
    array = decoded(array) if is_number(array.type) else pa.nulls(len(array))  # any other has no value
    integers = _as_integers(array) if types.is_decimal(array.type) and _are_whole(array) else None
    return _masked(array if integers is None else integers, FLOAT64)


def are_beyond_64_bits(chunks: Any) -> bool:
    """Whether a chunked column has nothing but whole decimals, which no integer type holds."""
    if not types.is_decimal(kind := value_type(chunks.type)) or kind.precision - kind.scale < 19:
        return False
    decimals = pa.chunked_array(list(map(decoded, chunks.chunks)), kind)
    return _are_whole(decimals) and _as_integers(decimals) is None


def _are_whole(decimals: Any) -> bool:
    """Whether no decimal has a fraction. The first few mostly tell."""
    import pyarrow.compute as pc

    parts = (decimals[:_FIRST_DECIMALS], decimals) if decimals.type.scale > 0 else ()
    return all(pc.all(pc.equal(pc.trunc(part), part), min_count=0).as_py() for part in parts)


def _as_integers(decimals: Any) -> Any:
    for whole in (pa.int64(), pa.uint64()):
        with suppress(pa.ArrowInvalid):
            return decimals.cast(whole)
    return None


def as_one(chunks: Any) -> Any:
    """A chunked column as one array."""
    if chunks.num_chunks == 1:
        return chunks.chunk(0)
    if not chunks.num_chunks:
        return pa.nulls(0, value_type(chunks.type))
    if types.is_dictionary(chunks.type) and is_text(chunks.type):
        kind = pa.dictionary(pa.int32(), pa.large_string())
        with suppress(pa.ArrowException):  # it cannot unify dictionaries that have a null
            return chunks.cast(kind).combine_chunks()
    # Large strings, since together the chunks may have more text than the 2 GiB of the usual ones.
    return pa.concat_arrays(list(map(_spelled if is_text(chunks.type) else decoded, chunks.chunks)))


def time_type(kind: Any) -> SideType | None:
    """The type that a column of times, dates or durations has as a side column."""
    return side_type_of(value_type(kind))


def cells(array: Any, side: SideType | None) -> Array | Words | HeldColumn:
    """A column for a side column of this type, or with None for categories. Raises Unfit."""
    kind = value_type(array.type)
    if own := time_type(kind):
        return held_column(decoded(array).cast(arrow_type(own)), own)
    if is_number(kind) and not (types.is_decimal(kind) and side in (None, TEXT)):  # as float64, long ids would merge
        return _masked(decoded(array), FLOAT64 if side is None or side.is_text else side.dtype)
    return words(array) if side is None else texts(array)


def texts(array: Any) -> TextColumn:
    """A column's values as a side column of text."""
    return text_column(_spelled(array))


def words(array: Any) -> Words:
    """A column's values as categories. A dictionary of text keeps its order, and others come by first appearance."""
    if types.is_decimal(value_type(array.type)):
        coded = decoded(array).dictionary_encode()
        return Words(list(map(spelled_decimal, coded.dictionary.to_pylist())), _places(coded))
    if types.is_dictionary(array.type) and is_text(array.type) and not array.dictionary.null_count:
        listing = Listing(array.dictionary, partial(texts_of, array.dictionary), array.type.ordered)
        return Words(listing, _places(array))
    coded = _spelled(array).dictionary_encode()
    return Words(texts_of(coded.dictionary), _places(coded))


def texts_of(array: Any) -> kernels.Texts:
    """The texts of a column without nulls."""
    column = texts(array).as_served()
    return kernels.Texts.of_arrays(column.text, column.ends)


def _entries(dictionary: Any, places: Array) -> Any:
    """Some texts of a dictionary, with a null for MISSING. Its other texts are not read."""
    if not types.is_string_view(dictionary.type):
        return decoded(dictionary).take(pa.array(places, mask=places < 0))
    # Arrow cannot pick views of strings, but each is 16 bytes that say where its text lies.
    validity, views, *data = dictionary.buffers()
    kind, indices = pa.binary(16), pa.array(places, mask=places < 0)
    picked = pa.Array.from_buffers(kind, len(dictionary), [validity, views], offset=dictionary.offset).take(indices)
    return pa.Array.from_buffers(dictionary.type, len(picked), [*picked.buffers(), *data])


def _places(coded: Any) -> Array:
    indices = coded.indices if coded.type.index_type == pa.int32() else coded.indices.cast(pa.int64())
    places: Array = (indices.fill_null(MISSING) if indices.null_count else indices).to_numpy()
    return places


def _spelled(array: Any) -> Any:
    """A column's values as large strings."""
    if types.is_large_string(array.type):
        return array
    is_listed = types.is_dictionary(array.type) and is_text(array.type)
    array = _entries(array.dictionary, _places(array)) if is_listed else decoded(array)
    if is_text(array.type) or types.is_decimal(array.type) or types.is_time(array.type):
        return array.cast(pa.large_string())
    return pa.array([None if cell is None else as_text(cell) for cell in array.to_pylist()], pa.large_string())


def _masked(array: Any, dtype: DType) -> Array:
    is_null = _nulls(array)
    return np.ma.MaskedArray(_plain(array, dtype, is_null), np.ma.nomask if is_null is None else is_null)


def _plain(array: Any, dtype: DType, is_null: Mask | None = None) -> Array:
    """Decoded numbers in a NumPy type that loses nothing on their way to `dtype`, with 0 for a null."""
    if types.is_null(array.type):
        return np.zeros(len(array), np.uint8)
    if types.is_decimal(array.type):
        array = _from_decimal(array, dtype)
    if is_null is not None and not types.is_floating(array.type):  # or integers would come as float64
        array = array.fill_null(pa.scalar(0).cast(array.type))
    values: Array = array.to_numpy(zero_copy_only=False)
    return values


def _from_decimal(array: Any, dtype: DType) -> Any:
    if dtype.kind == "f":
        if array.type.scale <= 0:
            with suppress(pa.ArrowInvalid):
                return array.cast(pa.int64())
        # Decimals go through text, as Arrow's own cast is not correctly rounded. 38 digits fit float32.
        is_single = dtype == np.float32 and array.type.precision <= 38
        return array.cast(pa.string()).cast(pa.float32() if is_single else pa.float64())
    whole = np.iinfo(np.uint64 if dtype == np.uint64 else np.int64)
    try:
        return array.cast(pa.from_numpy_dtype(whole.dtype))
    except pa.ArrowInvalid:
        for row, value in enumerate(array.to_pylist()):
            if value is not None and (value != int(value) or not whole.min <= value <= whole.max):
                raise Unfit(f"{value} is not a whole number that {dtype} holds; choose a float dtype", row) from None
        raise
