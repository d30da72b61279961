"""How a matrix was made, in words."""

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from mmapmatrix._base import byte_size, counted
from mmapmatrix._base.wording import separator_in_words, shortened

_ITEMS_OF_A_LIST = 4
_LONGEST = 240
_SKIPPED = {"comment_lines": "comment", "blank_lines": "blank line", "skipped_rows": "bad row"}


def provenance_facts(provenance: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Names and short values. A later release may record what this one has no words for."""
    for key, value in provenance.items():
        name = prefix + str(key).replace("_", " ")
        if key == "sources" and value and isinstance(value, list) and all(map(_is_source, value)):
            yield "source" if len(value) == 1 else name, shortened(_sources(value), _LONGEST)
        elif isinstance(value, Mapping) and any(isinstance(item, Mapping) for item in value.values()):
            yield from provenance_facts(value, f"{name}: ")
        elif isinstance(value, list) and len(value) > 1 and isinstance(value[0], Mapping):
            yield f"{name} (the first of {len(value):,})", shortened(_spelled(value[0]), _LONGEST)
        elif value not in (None, [], (), {}):
            yield name, shortened(_spelled(value), _LONGEST)


def how_it_was_read(sources: Sequence[Mapping[str, Any]]) -> list[str]:
    """What was decided about the first of some files of text, and what was skipped in all."""
    first = sources[0]
    if "sep" not in first:
        return []
    words = [f"separated by {separator_in_words(first['sep'])}"]
    words += ["decimal comma"] * (first.get("decimal") == ",")
    words.append(f"header on line {first['header_line']}" if first.get("header_line") else "no header")
    words += [] if first.get("index_col") is None else [f"row labels from column {first['index_col'] + 1}"]
    for name, noun in _SKIPPED.items():
        if count := sum(source.get(name, 0) for source in sources):
            words.append(f"{counted(count, noun)} skipped")
    return words


def nearby(path: str) -> str:
    """Relative where it is under the working folder."""
    with contextlib.suppress(OSError):  # which may have been removed
        return path.removeprefix(os.getcwd() + os.sep)
    return path


def and_more_files(count: int) -> str:
    """To follow the name of the first of so many."""
    return f" and {counted(count - 1, 'more file')}" if count > 1 else ""


def _is_source(value: Any) -> bool:
    return isinstance(value, Mapping) and "path" in value


def _sources(sources: Sequence[Mapping[str, Any]]) -> str:
    size = sum(source.get("bytes", 0) for source in sources)
    about = [byte_size(size)] * (size > 0) + how_it_was_read(sources)
    first = shortened(nearby(str(sources[0]["path"])), 100)
    return f"{first}{and_more_files(len(sources))}" + (f" ({', '.join(about)})" if about else "")


def _spelled(value: Any, nested: bool = False) -> str:
    if isinstance(value, Mapping):
        text = ", ".join(f"{key}={_spelled(item, True)}" for key, item in value.items())
    elif isinstance(value, list | tuple):
        more = [f"and {len(value) - _ITEMS_OF_A_LIST:,} more"] * (len(value) > _ITEMS_OF_A_LIST)
        items = [_spelled(item, nested) for item in value[:_ITEMS_OF_A_LIST]]
        text = (", " if nested else "; ").join(items + more)
    else:
        return repr(value) if nested else str(value)
    return f"[{text}]" if nested else text
