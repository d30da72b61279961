"""Comparisons that would otherwise go by codes or by UTC, or be False without a word, as `m["site"] == "N"` would."""

from __future__ import annotations

from dataclasses import replace
from datetime import timedelta
from functools import cache, partialmethod
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, DType, Mask, cached_property, quoted, require_memory
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._table.text_order import CategoryOrder, by_code
from mmapmatrix._view.given_times import (
    Periods,
    as_time,
    compare_times,
    is_one_time,
    period_of,
    require_same_clock,
    within,
)
from mmapmatrix._view.index import Index
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_MIRRORED: dict[Any, Any] = {np.less: np.greater, np.less_equal: np.greater_equal, np.equal: np.equal}
_MIRRORED |= {theirs: ours for ours, theirs in _MIRRORED.items()} | {np.not_equal: np.not_equal}
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.true_divide, np.power, np.log, np.log1p, np.sqrt)
_RANKINGS = (np.min, np.max, np.nanmin, np.nanmax, np.argmin, np.argmax, np.argsort, np.sort, np.ptp)
_AVERAGES = (np.mean, np.average, np.sum, np.std, np.var, np.median, np.quantile, np.percentile)
_NAN_AVERAGES = (np.nanmean, np.nansum, np.nanstd, np.nanvar, np.nanmedian, np.nanquantile, np.nanpercentile)


class _Annotated(np.ndarray[Any, Any]):
    """An array that knows what its values mean. A pickle of it, and most results, are plain arrays."""

    def _compute(self, ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any]) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **{name: _plain(value) for name, value in options.items()})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_plain(self))

    def __str__(self) -> str:
        return str(_plain(self))


class CodedColumn(_Annotated):
    """A column's codes, which compare as their texts do."""

    _order: CategoryOrder
    _is_strict = False
    """Whether a value that is no category is an error, as it is in a filter."""

    @classmethod
    def of(cls, codes: Array, order: CategoryOrder, is_strict: bool = False) -> CodedColumn:
        column = codes.view(cls)
        column._order, column._is_strict = order, is_strict
        return column

    def __array_finalize__(self, origin: Any) -> None:
        vars(self).update(getattr(origin, "__dict__", {}))

    def __getitem__(self, key: Any) -> Any:
        value = super().__getitem__(key)
        if not isinstance(value, np.generic):
            return value
        cell = _cell_class(value.dtype)(value)
        cell._column = CodedColumn.of(np.array(value), self._order, self._is_strict)
        return cell

    def astype(self, *arguments: Any, **options: Any) -> Any:
        return _plain(self).astype(*arguments, **options)

    def _ranking(self, function: Any, *arguments: Any, **options: Any) -> Any:
        return function(self, *arguments, **options)

    min, max = partialmethod(_ranking, np.min), partialmethod(_ranking, np.max)
    argmin, argmax = partialmethod(_ranking, np.argmin), partialmethod(_ranking, np.argmax)
    argsort = partialmethod(_ranking, np.argsort)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _MIRRORED and method == "__call__":
            ufunc, other = (ufunc, inputs[1]) if inputs[0] is self else (_MIRRORED[ufunc], inputs[0])
            return self._compute(ufunc, method, self._comparable(ufunc, other), options)
        if ufunc in _ARITHMETIC and (method != "__call__" or self._order.spells_numbers):
            raise self._no_numbers()
        return self._compute(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (*_AVERAGES, *_NAN_AVERAGES, np.corrcoef, np.cov):
            raise self._no_numbers()
        if function in _RANKINGS and self._order.spells_numbers:
            raise self._no_numbers()
        if function is np.isin and arguments[0] is self:
            wanted = arguments[1] if len(arguments) > 1 else options.pop("test_elements")
            wanted = wanted._texts() if isinstance(wanted, CodedColumn) else np.asarray(wanted, object)
            arguments = [self, [code for value in set(wanted.flat) for code in self._codes_of(value)], *arguments[2:]]
        return super().__array_function__(function, types, tuple(map(_plain, arguments)), options)

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def _comparable(self, ufunc: np.ufunc, other: Any) -> tuple[Any, Any]:
        """Two plain arrays or values that compare as our texts and `other` do."""
        order, is_equality = self._order, ufunc in (np.equal, np.not_equal)
        if isinstance(other := getattr(other, "_column", other), CodedColumn):
            return self._common_ranks(other, is_equality)
        items = np.asarray(other, object if isinstance(other, list | tuple) else None)
        if items.dtype.kind in "iuf" and items.ndim:  # an array of numbers, where there are only words, has codes
            return (by_code(order.as_numbers(), self, np.nan) if order.spells_numbers else self), items
        if items.ndim and is_equality:
            code_of = {value: [*self._codes_of(value), np.nan][0] for value in set(items.flat)}
            return self, np.array([code_of[value] for value in items.flat], np.float64).reshape(items.shape)
        if items.ndim:
            raise TypeError(f"{quoted(order.name)} is ordered against one value or another categorical column")
        if is_equality:
            codes = self._codes_of(items[()])
            return (self, codes[0]) if len(codes) == 1 else (np.isin(_plain(self), codes), True)
        return order.signs_against(items[()])(self), 0

    def _common_ranks(self, other: CodedColumn, is_equality: bool) -> tuple[Array, Array]:
        ours, theirs = self._order, other._order
        if is_equality:
            return self, other if ours.texts is theirs.texts else by_code(theirs.codes_in(ours), other, np.nan)
        ours.require_meaning()
        our_ranks, their_ranks = ours.ranks_beside(theirs)
        return by_code(our_ranks, self, np.nan), by_code(their_ranks, other, np.nan)

    def _codes_of(self, value: Any) -> list[int]:
        return [] if value is None or value != value else self._order.codes_of(value, self._is_strict)

    def _texts(self) -> Array:
        """The different texts that the column has."""
        codes = np.unique(_plain(self))
        return np.array([self._order.texts[int(code)] for code in codes[codes == codes]], object)

    def _no_numbers(self) -> TypeError:
        return TypeError(
            f"{quoted(self._order.name)} holds categories, and their codes are no numbers to compute with; compare it "
            "with a category, or take numpy.asarray of it for the codes"
        )


class GuardedCodes(CodedColumn):
    """Codes for a function of `assign`. Another file has other codes, so they must not pass for numbers."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc not in _MIRRORED and ufunc not in (np.isnan, np.isfinite):
            raise self._no_numbers()
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.where and len(arguments) == 3 and not isinstance(arguments[0], CodedColumn):
            chosen = np.where(arguments[0], *map(self._as_our_codes, arguments[1:]))
            return self.of(chosen, self._order, self._is_strict)
        if function in (np.where, np.select, np.choose, np.nan_to_num, np.digitize):
            raise self._no_numbers()
        return super().__array_function__(function, types, arguments, options)

    def _as_our_codes(self, choice: Any) -> Any:
        """What `numpy.where` chooses from: this column, one of its categories, or a missing value."""
        if isinstance(choice, CodedColumn) and choice._order.texts == self._order.texts:
            return _plain(choice)
        if choice is None or (isinstance(choice, float) and choice != choice):
            return np.float32("nan")
        if not isinstance(choice, str):
            raise self._no_numbers()
        return np.array(self._codes_of(choice)[0], self.dtype)


@cache
def _cell_class(dtype: DType) -> Any:
    """The class of one cell of a categorical column: NumPy's scalar, which compares and hashes as its text does."""

    def compare(self: Any, ufunc: np.ufunc, other: Any) -> Any:
        return ufunc(self._column, other)

    scalar, comparisons = dtype.type, {"eq": np.equal, "ne": np.not_equal, "lt": np.less, "le": np.less_equal}
    comparisons |= {"gt": np.greater, "ge": np.greater_equal}
    members: dict[str, Any] = {f"__{name}__": partialmethod(compare, ufunc) for name, ufunc in comparisons.items()}
    members["__hash__"] = lambda self: hash(None if np.isnan(self) else self._column._order.texts[int(self)])
    members["__reduce_ex__"] = lambda self, protocol: scalar(self).__reduce_ex__(protocol)
    members["__repr__"] = lambda self: repr(scalar(self))
    return type("Code", (scalar,), members)


class TimeColumn(_Annotated):
    """Times that also compare with text, such as "2024-01-31", which is read in their zone.

    As in a filter's dict, all the times of that day equal it. For an order it stands for its start, as in pandas.
    """

    __array_priority__ = 1000  # above a pandas Timestamp's, which would take these for times without a zone
    _type: SideType

    @classmethod
    def of(cls, side: Index) -> Array:
        """Any side column's values, of which only times need more than an array."""
        values = side._values()
        if values.dtype.kind != "M":
            return values
        column = values.view(cls)
        column._type = side._labels.type
        return column

    def __array_finalize__(self, origin: Any) -> None:
        vars(self).update(getattr(origin, "__dict__", {}))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        for other in (each for each in inputs if isinstance(each, TimeColumn | Index)):
            require_same_clock(self._type, other._type if isinstance(other, TimeColumn) else other._labels.type)
        if ufunc in _MIRRORED and method == "__call__" and self.dtype.kind == "M" and self.ndim and not options:
            comparison, other = (ufunc, inputs[1]) if inputs[0] is self else (_MIRRORED[ufunc], inputs[0])
            if comparison in (np.equal, np.not_equal) and (period := period_of(other, self._type)):
                return comparison(within(_plain(self), period), True)
            if is_one_time(other):
                return compare_times(comparison, _plain(self), as_time(other, self._type))
        return self._on_our_clock(self._compute(ufunc, method, tuple(map(self._for_numpy, inputs)), options))

    def _for_numpy(self, value: Any) -> Any:
        if isinstance(value, timedelta):
            return value.to_numpy() if hasattr(value, "to_numpy") else np.timedelta64(value)
        return as_time(value, self._type) if is_one_time(value) else value

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.isin and arguments[0] is self and len(arguments) == 2:
            wanted = arguments[1]
            if isinstance(wanted, list | tuple | set) or np.asarray(wanted).dtype.kind in "OUT":
                periods = Periods.of(
                    wanted if np.iterable(wanted) and not isinstance(wanted, str) else [wanted], self._type
                )
                return periods.contain(_plain(self)) != options.get("invert", False)
        result = super().__array_function__(function, types, arguments, options)
        return self._on_our_clock(result) if function is np.where else result

    def _on_our_clock(self, result: Any) -> Any:
        """Times that were computed from ours keep our zone."""
        if type(result) is np.ndarray and result.dtype.kind == "M":
            result = result.view(TimeColumn)
            result._type = replace(self._type, dtype=result.dtype)
        return result


class Comparison(NDArrayOperatorsMixin):
    """`m == value`: an array of booleans, computed when it is first used.

    Its truth says whether the matrix *is* the value, as `m in [0, m]` needs, and that reads nothing.
    """

    def __init__(self, view: View, ufunc: np.ufunc, value: Any) -> None:
        self._view, self._ufunc, self._value = view, ufunc, value

    @cached_property
    def _mask(self) -> Mask:
        view, value, (rows, width) = self._view, self._value, self._view.shape
        require_memory(rows * width, f"comparing {rows:,} × {width:,} values", "compare each of m.batches(size)")
        if np.ndim(value) > 1:
            return np.asarray(self._ufunc(view.read(), value))
        if isinstance(value, str) or (view.categories and not np.ndim(value)):
            value = [_stored_as(value, view, name) for name in view.names]
        mask = np.empty(view.shape, bool)
        return scan_into(mask, view, lambda run: self._ufunc(run.read(), value), "comparing")

    def __bool__(self) -> bool:
        return self._ufunc is np.not_equal

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._mask.astype(dtype or bool, copy=bool(copy))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._mask, name)

    def __getitem__(self, key: Any) -> Any:
        return self._mask[key]

    def __len__(self) -> int:
        return len(self._view)

    def __repr__(self) -> str:
        return repr(self._mask)


def compare(view: View | None, ufunc: np.ufunc, value: Any) -> Any:
    """The result of comparing a matrix with a plain value.

    NumPy's values, and another Matrix, compare by themselves.
    """
    is_plain = isinstance(value, int | float | complex | str | list | tuple) and not isinstance(value, np.number)
    return Comparison(view, ufunc, value) if is_plain and view is not None else NotImplemented


def _stored_as(value: Any, view: View, name: str) -> Any:
    """What a column has where it equals a text or a number, or else NaN."""
    if name not in view.categories:
        return np.nan if isinstance(value, str) else view.dtype.type(value) if view.dtype.kind == "f" else value
    order = view.order_of(name)
    return [*(order.codes_of(value) if isinstance(value, str) or order.spells_numbers else ()), np.nan][0]


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, _Annotated | Comparison) else value
