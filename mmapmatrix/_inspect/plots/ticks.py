"""The ticks of every axis of numbers. This module imports matplotlib, so `figures.py` loads it late."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import ticker

_STEPS = [1, 2, 5, 10]
_DIGIT_WIDTH = 0.64  # in font sizes, of which matplotlib allows three for a label along x
_MOST_TICKS = 8


def needs_power(value: float) -> bool:
    return bool(value) and not 1e-6 <= abs(value) < 1e12


def spelled(value: float, grouping: str = ",", with_power: bool = False) -> str:
    """A number as the axes have it: 1,250,000 or −0.25, with a power of ten only for the very large and small."""
    if value and (with_power or needs_power(value)):
        digits, _, power = f"{value:.14e}".partition("e")
        text = f"{digits.rstrip('0').rstrip('.')}e{int(power)}" if power else digits.replace("inf", "∞")
    else:
        text = f"{float(f'{value:.15g}'):z{grouping}}".removesuffix(".0")
        text = np.format_float_positional(float(text)) if "e" in text else text
    return text.replace("-", "−")


class Numbers(ticker.Formatter):
    """Spells each tick in full, where matplotlib would move a factor or an offset to the corner."""

    def __init__(self, grouping: str = ",") -> None:
        self._grouping = grouping

    def __call__(self, x: float, pos: int | None = None) -> str:
        return spelled(float(f"{x:.12g}"), self._grouping)

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        step = float(np.abs(np.diff(values)).min()) if len(values) > 1 else 0
        if not 0 < step < np.inf:
            return list(map(self, values))
        decimals = 2 - int(np.floor(np.log10(step)))  # beyond these is only the noise of adding up steps
        rounded = [round(float(value), decimals) for value in values]
        with_power = any(map(needs_power, rounded))  # all or none, so that they can be compared at a glance
        texts = [spelled(value, self._grouping, with_power) for value in rounded]
        if with_power or not np.allclose(np.diff(values), np.diff(values)[0], 1e-3, 0):
            return texts
        # Even steps get equally many decimals, so that their points line up.
        parts = [text.partition(".") for text in texts]
        length = max(len(fraction) for _, _, fraction in parts)
        return [f"{whole}.{fraction:0<{length}}" for whole, _, fraction in parts] if length else texts

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as matplotlib's nearest, so that a pickled figure names nothing of ours."""
        return ticker.StrMethodFormatter, (f"{{x:z{self._grouping}.12g}}",)


class RoomyTicks(ticker.Locator):
    """Round numbers, and no more of them than have room for their labels.

    With `within`, no tick lies outside that range.
    """

    def __init__(self, is_integer: bool, is_log: bool, within: tuple[float, float] | None = None) -> None:
        self._is_integer, self._is_log, self._within = is_integer, is_log, within

    def __call__(self) -> Any:
        axis: Any = self.axis
        return self.tick_values(*axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Any:
        axis: Any = self.axis
        low, high = sorted((vmin, vmax))
        if self._within and self._within[0] < high and low < self._within[1]:
            low, high = max(low, self._within[0]), min(high, self._within[1])
        space = max(axis.get_tick_space(), 2)
        for count in range(min(space, _MOST_TICKS), 0, -1):
            ticks = self._about(count, low, high)
            length = max(map(len, Numbers().format_ticks(ticks)), default=0)
            if axis.axis_name != "x" or (len(ticks) - 0.5) * (length + 2) * _DIGIT_WIDTH <= 3 * space:
                break
        return ticks

    def _about(self, count: int, low: float, high: float) -> Any:
        if self._is_log and low > 0 and (decades := np.log10(high) - np.log10(low)) >= 1:
            stride = int(np.ceil(decades / (count + 1)))
            powers = np.arange(np.floor(np.log10(low) / stride) * stride, min(np.log10(high) + 1, 308), stride)
            ticks = np.outer(10.0**powers, [1, 2, 5] if 3 * decades <= count + 1 else [1]).ravel()
        else:
            locator = ticker.MaxNLocator(count, steps=_STEPS, integer=self._is_integer, min_n_ticks=1 + (count > 1))
            ticks = np.asarray(locator.tick_values(low, high))
        slack = (high - low) * 1e-9 * (not self._is_log)
        ticks = ticks[(ticks >= low - slack) & (ticks <= high + slack)]
        return ticks[ticks == ticks.round()] if self._is_integer else ticks

    def nonsingular(self, v0: float, v1: float) -> Any:
        if v0 == v1 and 20 < abs(v0) < 1e12 and not self._is_log:  # matplotlib's 5% would hide which number it is
            return v0 - 1, v1 + 1
        plain = ticker.LogLocator() if self._is_log else ticker.AutoLocator()
        plain.set_axis(self.axis)
        return plain.nonsingular(v0, v1)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle as matplotlib's nearest, so that a pickled figure names nothing of ours."""
        return ticker.LogLocator if self._is_log else ticker.AutoLocator, (), {"axis": self.axis}
