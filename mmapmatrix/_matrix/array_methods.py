"""The methods of `Matrix` that NumPy's arrays have too."""

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mmapmatrix._base import Array
from mmapmatrix._matrix.view import View

Axis = int | tuple[int, ...] | None


class ArrayMethods:
    """Each is one scan on every core, or none where the stored statistics have the answer. NaN spreads."""

    @property
    @abstractmethod
    def _view(self) -> View: ...

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The sum, in float64. That of integers is exact, and an OverflowError beyond 64 bits.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").sum(axis=0).tolist()
        [10.0, 270.0, 2.0, 1470.0]
        """
        return self._reduce("sum", axis, dtype, out, keepdims, **more)

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The mean, in float64. `numpy.nanmean(m)` leaves missing values out.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").mean(axis=0).tolist()
        [2.5, 67.5, 0.5, 367.5]
        """
        return self._reduce("mean", axis, dtype, out, keepdims, **more)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The variance, in float64.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            ddof: What is taken from the count in the divisor.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").var(axis=0).round(2).tolist()
        [1.25, 918.75, 0.25, 29168.75]
        """
        return self._reduce("var", axis, dtype, out, keepdims, ddof=ddof, **more)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike | None = None,
        out: Array | None = None,
        ddof: float = 0,
        keepdims: bool = False,
        **more: Any,
    ) -> Any:
        """The standard deviation, in float64.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            dtype: That of the result.
            out: An array to put the result in.
            ddof: What is taken from the count in the divisor.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").std(axis=0, ddof=1).round(1).tolist()
        [1.3, 35.0, 0.6, 197.2]
        """
        return self._reduce("std", axis, dtype, out, keepdims, ddof=ddof, **more)

    def min(self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **more: Any) -> Any:
        """The lowest value.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").min(axis=0).tolist()
        [1.0, 30.0, 0.0, 150.0]
        """
        return self._reduce("min", axis, None, out, keepdims, **more)

    def max(self, axis: Axis = None, out: Array | None = None, keepdims: bool = False, **more: Any) -> Any:
        """The highest value.

        Args:
            axis: 0 for each column, 1 for each row, and None for all the values.
            out: An array to put the result in.
            keepdims: Keep the reduced axes, with length 1.
            more: NumPy's further arguments, with which the values are first read into memory.

        >>> mm.open("homes.npy").max(axis=1).tolist()
        [300.0, 400.0, 620.0, 150.0]
        """
        return self._reduce("max", axis, None, out, keepdims, **more)

    def __matmul__(self, other: Any) -> Any:
        from mmapmatrix._matrix.scans.reductions import multiply  # late, like those below, for a quick start

        is_plain = (
            isinstance(other, np.ndarray | list | tuple | ArrayMethods) and getattr(other, "ndim", 1) < 3
        )
        return multiply(self._view, other) if is_plain else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from mmapmatrix._matrix.scans.numpy_functions import call

        return call(self, self._view, function, types, arguments, options)

    def _reduce(self, name: str, *arguments: Any, **more: Any) -> Any:
        from mmapmatrix._matrix.scans.reductions import reduce

        return reduce(self._view, name, False, *arguments, **more)
