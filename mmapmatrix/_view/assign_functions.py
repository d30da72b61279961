"""A user's function for a column: fixing what it refers to, sending it to a worker, and taking in what it returns."""

from __future__ import annotations

import dis
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np
import xxhash

from mmapmatrix._base import Array, DType, cached_property, quoted
from mmapmatrix._table.categories import as_text
from mmapmatrix._table.side_columns import NumberColumn, SideType, in_unit
from mmapmatrix._table.times import in_seconds_or_finer
from mmapmatrix._view.advice import advise_on_column
from mmapmatrix._view.comparing import CodedColumn

Function = Callable[[Any], Any]

_OF_A_MODULE = ("__builtins__", "__name__", "__package__", "__spec__", "__loader__")


@dataclass(frozen=True, eq=False)
class Formula:
    """How one column is computed, with what the trial has shown of it, or else the values that were given for it."""

    name: str
    function: Function | None
    dtype: DType
    """What the function returns."""
    side_type: SideType | None = None
    """None for a column of the array."""
    texts: tuple[str, ...] | None = None
    """The categories, where it returns codes."""
    is_ordered: bool = False
    is_numeric: bool = False
    """Whether the categories were given as numbers."""
    inputs: tuple[int, ...] = ()
    """The slots that it read in the trial. They are read ahead, and any other when it is asked for."""
    tried: int = 0
    """A checksum of its results in the trial."""
    values: Any = None
    """In place of a function: an array or a side column, with a value for each row."""

    @property
    def pickled_function(self) -> bytes:
        import cloudpickle

        try:
            return bytes(cloudpickle.dumps(self.function))
        except Exception as error:
            raise TypeError(
                f"the function for {quoted(self.name)} cannot go to another process: {error}. Have it refer only to "
                "plain values and arrays, or store the column with mmapmatrix.convert"
            ) from error

    @cached_property
    def token(self) -> tuple[Any, ...]:
        """A function that cannot be pickled is taken to differ from every other."""
        try:
            pickled = self.pickled_function if self.values is None else pickle.dumps((self.values, self.texts))
            return self.name, self.tried, self.is_ordered, xxhash.xxh3_128_hexdigest(pickled)
        except TypeError:
            return self.name, uuid.uuid4().hex

    def apply(self, batch: Any) -> Array | NumberColumn:
        """The column for some rows: an array, which is masked where whole numbers are missing, or a side column."""
        assert self.function is not None
        result = called(self.name, self.function, batch)
        require_same_categories(self.name, result, self.texts)
        values = values_of(result, self.name, len(batch))
        if values.dtype != self.dtype:
            values = self._in_our_dtype(values)
        if self.side_type is None:
            return values
        return NumberColumn.with_gaps(np.array(values), np.ma.getmaskarray(values), self.side_type)

    def _in_our_dtype(self, values: Array) -> Array:
        kinds = values.dtype.kind + self.dtype.kind
        if kinds in ("MM", "mm") and (changed := in_unit(values, self.dtype)) is not None:
            return changed
        if set(kinds) <= set("biuf"):
            with np.errstate(all="ignore"):
                changed = values.astype(self.dtype)
            if np.all((changed == values) | ((changed != changed) & (values != values))):
                return without_mask(changed)
        raise TypeError(
            f"the function for {quoted(self.name)} gave {self.dtype} for its trial rows, and {values.dtype} for "
            "others; end it with .astype(...) for the dtype that holds them all"
        )


def unpickled_formula(pickled_function: bytes, **fields: Any) -> Formula:
    import cloudpickle

    return Formula(function=cloudpickle.loads(pickled_function), **fields)


def called(name: str, function: Function, batch: Any) -> Any:
    """Call a function. As in pandas, a division by zero gives its NaN or infinity without a warning."""
    try:
        with np.errstate(divide="ignore", invalid="ignore"):
            return function(batch)
    except Exception as error:
        error.add_note(f"This happened in the function for the column {quoted(name)}, on {len(batch):,} of the rows.")
        advise_on_column(error)
        raise


def values_of(result: Any, name: str, rows: int) -> Array:
    """What a function returned, as a plain array. Only integers and booleans stay masked."""
    values = result if type(result) is np.ndarray else _as_array(result)
    if values.shape == (rows, 1):
        values = values[:, 0]
    if values.shape != (rows,):
        what = "None" if result is None else f"shape {values.shape}" if values.ndim else "a single value"
        raise ValueError(
            f"the function for {quoted(name)} must give a value for each of the batch's {rows:,} rows, not {what}"
        )
    if values.dtype.kind not in "biufmM":
        raise TypeError(
            f"the function for {quoted(name)} must give numbers, booleans or times, not {values.dtype}; write "
            "numpy.nan for a missing value, and for text return pandas.Categorical(texts, categories=...)"
        )
    return in_seconds_or_finer(values)[0] if values.dtype.kind in "mM" else values


def categories_of(result: Any) -> tuple[tuple[str, ...], bool] | None:
    """The texts of a categorical result, and whether their list is their order."""
    if isinstance(result, CodedColumn):
        return tuple(result._order.texts), result._order.is_listed_in_order
    if not _is_categorical(result):
        return None
    return tuple(map(as_text, result.dtype.categories)), bool(result.dtype.ordered)


def require_same_categories(name: str, result: Any, tried: tuple[str, ...] | None) -> None:
    texts = (categories_of(result) or (tried,))[0]
    if texts is not tried and texts != tried:
        raise ValueError(
            f"the function for {quoted(name)} gives other categories for other rows; list them all, as in "
            "pandas.Categorical(values, categories=...) or pandas.cut(values, edges)"
        )


def _is_categorical(result: Any) -> bool:
    return hasattr(getattr(result, "dtype", None), "categories")


def _as_array(result: Any) -> Array:
    if _is_categorical(result):
        codes = getattr(result, "array", result).codes
        return np.where(codes < 0, np.nan, codes).astype(np.result_type(codes.dtype, np.float32))
    if hasattr(result, "isna") and hasattr(result, "to_numpy") and np.ndim(result) == 1:
        dtype = result.dtype
        if getattr(dtype, "tz", None) is not None:
            return np.asarray(result.to_numpy(f"M8[{dtype.unit}]"))
        if getattr(dtype, "numpy_dtype", np.dtype(object)).kind in "biuf":
            result = np.ma.MaskedArray(result.to_numpy(dtype.numpy_dtype, na_value=0), np.asarray(result.isna()))
    if hasattr(result, "filled") and np.ma.is_masked(result):
        return without_mask(np.ma.MaskedArray(np.asarray(result), result.mask))
    return np.asarray(result)


def without_mask(values: Array) -> Array:
    """Floats and times with NaN or NaT in place of a mask."""
    if isinstance(values, np.ma.MaskedArray) and values.dtype.kind in "fmM":
        missing = np.array("NaN" if values.dtype.kind == "f" else "NaT", values.dtype)
        return np.where(np.ma.getmaskarray(values), missing, np.asarray(values))
    return values


def constant(value: Array) -> Function:
    """A closure is pickled as its code, so that no pickle names this module."""
    return lambda batch: np.full(len(batch), value)


# ---- A function runs long after `assign`, when a loop's variable or `m` itself may mean something else.


def frozen(function: Any, memo: dict[int, Any] | None = None) -> Any:
    """A copy of a function whose names keep the objects that they have now, as do those of the functions it uses.

    A variable that it assigns to stays shared, and a function that can be imported stays as it is.
    """
    memo = {} if memo is None else memo
    if type(function) is partial:
        return partial(frozen(function.func, memo), *function.args, **function.keywords)
    if not isinstance(function, FunctionType) or _can_be_imported(function):
        return function
    if id(function) in memo:
        return memo[id(function)]
    code, live = function.__code__, function.__globals__
    steps = [(step.opname, step.argval) for each in _with_inner(code) for step in dis.get_instructions(each)]
    written = {name for operation, name in steps if operation == "STORE_DEREF"}
    read = {name for operation, name in steps if operation in ("LOAD_GLOBAL", "LOAD_NAME")}
    is_shared = any(operation == "STORE_GLOBAL" for operation, _ in steps)
    kept = live if read & {"eval", "globals"} else {*read, *_OF_A_MODULE}
    names = live if is_shared else {name: live[name] for name in kept if name in live}
    originals = function.__closure__ or ()
    cells = tuple(
        cell if name in written else CellType() for name, cell in zip(code.co_freevars, originals, strict=True)
    )
    copy = memo[id(function)] = FunctionType(code, names, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    copy.__dict__ = function.__dict__
    for name in () if is_shared else read & names.keys():
        names[name] = frozen(names[name], memo)
    for cell, original in zip(cells, originals, strict=True):
        if cell is not original and original != CellType():
            cell.cell_contents = frozen(original.cell_contents, memo)
    return copy


def _can_be_imported(function: FunctionType) -> bool:
    module = sys.modules.get(function.__module__)
    return function.__module__ != "__main__" and getattr(module, function.__qualname__, None) is function


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _with_inner(inner)
