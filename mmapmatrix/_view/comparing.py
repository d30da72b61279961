"""Comparisons that would otherwise be False without a word: `m["site"] == "N"` and `m == -9999`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from mmapmatrix._base import Array, Mask, WarningKind, cached_property, require_memory, warn
from mmapmatrix._table.categories import codes_by_text
from mmapmatrix._view.index import as_time
from mmapmatrix._view.reduce import scan_into
from mmapmatrix._view.view import View

_ORDERINGS = (np.less, np.less_equal, np.greater, np.greater_equal)


class CodedColumn(np.ndarray[Any, Any]):
    """A column's codes, which also compare equal to their texts. Whatever is computed from it is a plain array."""

    _categories: Sequence[str] = ()

    @classmethod
    def of(cls, codes: Array, categories: Sequence[str]) -> "CodedColumn":
        column = codes.view(cls)
        column._categories = categories
        return column

    def __array_finalize__(self, origin: Any) -> None:
        self._categories = getattr(origin, "_categories", ())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _ORDERINGS and any(isinstance(each, str) for each in inputs):
            raise TypeError("categories have no order of text here; use m.filter({column: slice(low, high)})")
        if ufunc in (np.equal, np.not_equal):
            inputs = tuple(_as_codes(each, self._categories) for each in inputs)
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*map(_plain, inputs), **{name: _plain(value) for name, value in options.items()})

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.isin:
            arguments = [_as_codes(each, self._categories) for each in arguments]
            options = {name: _as_codes(value, self._categories) for name, value in options.items()}
        return super().__array_function__(function, types, tuple(map(_plain, arguments)), options)

    def __contains__(self, value: object) -> bool:
        return bool((self == value).any())

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_plain(self))


class TimeColumn(np.ndarray[Any, Any]):
    """Times that also compare with text, such as "2024-01-31". Whatever is computed from them is a plain array."""

    @classmethod
    def of(cls, values: Array) -> Array:
        """Any side column's values, of which only times need more than an array."""
        return values.view(cls) if values.dtype.kind == "M" else values

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        inputs = tuple(
            as_time(it) if isinstance(it, str) or hasattr(it, "to_datetime64") else _plain(it) for it in inputs
        )
        if "out" in options:
            options["out"] = tuple(map(_plain, options["out"]))
        return getattr(ufunc, method)(*inputs, **options)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _plain(self).__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(_plain(self))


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
        if isinstance(value, str):
            value = [_as_codes(value, view.categories.get(name, ())) for name in view.names]
        if np.ndim(value) > 1:
            return np.asarray(self._ufunc(view.read(), value))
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


def _plain(value: Any) -> Any:
    return np.asarray(value) if isinstance(value, CodedColumn | TimeColumn | Comparison) else value


def _as_codes(value: Any, categories: Sequence[str]) -> Any:
    """Texts as their codes, with NaN for one that is no category. Anything else stays as it is."""
    text = str(value) if isinstance(value, int | np.integer) else None
    if text is not None and text in categories and (code := categories.index(text)) != value:
        advice = f"the category {text!r} has the code {code}, so compare with {text!r} to find that"
        warn(WarningKind.CODE_OR_TEXT, f"the number {text} is compared with the codes; {advice}")
    if not isinstance(value, str | list | tuple | np.ndarray) or isinstance(value, CodedColumn):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind not in "UTO":
        return value
    items = np.asarray(value, object)
    if not any(isinstance(item, str) for item in items.flat):
        return value
    codes = codes_by_text(categories)
    found = [codes.get(item, np.nan) if isinstance(item, str) else item for item in items.flat]
    return np.array(found, np.float64).reshape(items.shape)
