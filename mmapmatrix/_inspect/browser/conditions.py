"""The filter of a header's menu: the form that a column offers, and the condition that a filled form means.

A condition is what the dict of `Matrix.filter` takes for one column: a slice, a list of categories, one text, or None
for the missing values.
"""

from __future__ import annotations

import re
import unicodedata
from itertools import islice
from typing import Any, Literal

import numpy as np

from mmapmatrix._base import quoted, require
from mmapmatrix._base.wording import either, shortened
from mmapmatrix._table.times import spelled_durations
from mmapmatrix._view.given_times import as_time
from mmapmatrix._view.view import View

Kind = Literal["categories", "text", "times", "durations", "numbers", "complex"]
Condition = slice | list[str | None] | str | None

_KINDS: dict[str, Kind] = {"O": "text", "M": "times", "m": "durations", "c": "complex"}
_LISTED_CATEGORIES, _LISTED_LENGTH = 200, 60
_GROUPED_DIGITS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_DURATION_UNITS = ("D", "h", "m", "s", "ms", "us", "ns")


def kind_of(view: View, name: str) -> Kind:
    if name in view.categories:
        return "categories"
    return _KINDS.get((view.side(name).dtype if view.is_side(name) else view.dtype).kind, "numbers")


def form_of(condition: Condition) -> dict[str, Any]:
    """The filled form that `condition_of` takes for this condition."""
    if isinstance(condition, slice):
        ends = {"low": condition.start, "high": condition.stop}
        return {end: _spelled(bound) for end, bound in ends.items() if bound is not None}
    if isinstance(condition, list):
        return {"categories": condition}
    return {"missing": True} if condition is None else {"text": condition}


def condition_of(view: View, name: str, form: dict[str, Any]) -> Condition:
    """The condition of a form that has `missing`, `categories`, `text`, or one or both of `low` and `high`."""
    if form.get("missing"):
        return None
    if "categories" in form:
        return list(form["categories"])
    if "text" in form:
        return str(form["text"])
    low, high = (_bound(view, name, form[end].strip()) if end in form else None for end in ("low", "high"))
    return slice(low, high)


def listed_categories(view: View, name: str, search: str) -> dict[str, Any]:
    """The first categories that contain `search`, in their order, each as its text and as it is shown."""
    texts, wanted = view.categories[name], search.casefold()
    in_order = map(texts.__getitem__, np.argsort(view.order_of(name).ranks).tolist())
    found = list(islice((text for text in in_order if wanted in text.casefold()), _LISTED_CATEGORIES + 1))
    if search in texts and search not in found[:_LISTED_CATEGORIES]:  # no longer search could reach it
        found.insert(0, search)
    listed = [[text, _as_listed(text)] for text in found[:_LISTED_CATEGORIES]]
    return {"categories": listed, "hasMore": len(found) > len(listed)}


def _as_listed(text: str) -> str:
    """A category, in quotes if it is empty or could pass for another that differs in its spaces or Unicode form."""
    if not unicodedata.is_normalized("NFC", text):
        return shortened(ascii(text), _LISTED_LENGTH)
    return shortened(text if text and text == " ".join(text.split()) else repr(text), _LISTED_LENGTH)


def in_words(name: str, condition: Condition) -> str:
    """A condition as a short phrase that is safe to print, such as "5 ≤ fare < 10"."""
    name = shortened(name, 32)
    if isinstance(condition, slice):
        form = form_of(condition)
        if "high" not in form:
            return f"{name} ≥ {form['low']}"
        return f"{form['low']} ≤ {name} < {form['high']}" if "low" in form else f"{name} < {form['high']}"
    values = condition if isinstance(condition, list) else [condition]
    words = ["missing" if value is None else quoted(value, 24) for value in values[:4]]
    return f"{name} is {either(words if len(values) <= 3 else [*words[:2], f'{len(values) - 2:,} others'])}"


def in_python(condition: Any) -> str:
    """The Python for a condition or a bound. Only a duration needs a name, which is `np`."""
    if isinstance(condition, slice):
        return f"slice({in_python(condition.start)}, {in_python(condition.stop)})"
    if isinstance(condition, np.timedelta64):
        return f"np.timedelta64({condition.astype(np.int64)}, {np.datetime_data(condition.dtype)[0]!r})"
    return f"float('{condition}')" if isinstance(condition, float) and np.isinf(condition) else repr(condition)


def needs_numpy(condition: Condition) -> bool:
    ends = (condition.start, condition.stop) if isinstance(condition, slice) else ()
    return any(isinstance(end, np.timedelta64) for end in ends)


def _spelled(bound: Any) -> str:
    return next(spelled_durations(np.array([bound]))) if isinstance(bound, np.timedelta64) else str(bound)


def _bound(view: View, name: str, text: str) -> Any:
    kind = kind_of(view, name)
    bound: Any
    try:
        if kind == "times":
            bound, is_missing = text, np.isnat(as_time(text, view.side(name)._labels.type))
        else:
            bound = _duration(text) if kind == "durations" else _number(text)
            is_missing = bound != bound
    except (ValueError, OverflowError) as error:
        if "twice" in str(error):  # the time is well written, and the clocks were put back
            raise
        is_missing = True
    if is_missing:
        example = {"times": "a time, such as 2024-01-31 18:30", "durations": "a duration, such as 90s or 2h"}
        raise ValueError(f"{quoted(text)} is not {example.get(kind, 'a number, such as 1234.5')}.")
    return bound


def _number(text: str) -> int | float:
    """A number, which stays whole if it is written so, as a float would round an int64."""
    if text in ("False", "True"):  # as the cells of a boolean matrix are shown
        return int(text == "True")
    text = text.replace(",", "") if _GROUPED_DIGITS.fullmatch(text) else text
    return int(text) if re.fullmatch(r"[-+]?\d{1,20}", text) else float(text)


def _duration(text: str) -> np.timedelta64:
    """A duration as pandas reads it, in the coarsest unit that holds it."""
    if not re.search(r"[a-zA-Z:]", text) and float(text):
        raise ValueError("pandas would take a bare number for nanoseconds")
    duration = require("pandas", "notebook").Timedelta(text)
    if duration != duration:
        raise ValueError("a bound cannot be missing")
    exact = duration.to_timedelta64()
    coarser: list[np.timedelta64] = [exact.astype(f"m8[{unit}]") for unit in _DURATION_UNITS]
    return next(each for each in coarser if each == exact)
