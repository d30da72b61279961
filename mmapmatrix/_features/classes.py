"""The notice for a categorical target whose classes are numbers, but not their own codes."""

import math
from collections.abc import Sequence

from mmapmatrix._base import Kind, notify, quoted

_MOST_SPELLED_OUT = 10


def tell_of_numbered_classes(name: str, texts: Sequence[str]) -> None:
    """A few other texts, such as "?", are often what made a column of numbers categorical."""
    numbers = {text: number for text in texts if math.isfinite(number := _number(text))}
    moved = [(text, code) for code, text in enumerate(texts) if numbers.get(text, code) != code]
    if not moved or 2 * len(numbers) < len(texts):
        return
    ordered = sorted(texts, key=lambda text: numbers.get(text, math.inf))
    if all(numbers.get(text, code) == code for code, text in enumerate(ordered)):
        spelled = [*map(quoted, ordered[:_MOST_SPELLED_OUT]), *["..."] * (len(texts) > _MOST_SPELLED_OUT)]
        remedy = f"convert with categorical={{{quoted(name)}: [{', '.join(spelled)}]}} to make them agree"
    else:
        remedy = f"matrix.categories[{quoted(name)}] has the text of each code"
    examples = ", ".join(f"{quoted(text)} is {code}" for text, code in moved[:3])
    notify(
        Kind.NUMBERED_CLASSES,
        f"the target {quoted(name)} is categorical, so y holds codes and not the numbers that its texts spell "
        f"({examples}); {remedy}",
    )


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
