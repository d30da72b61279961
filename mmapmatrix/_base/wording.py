"""Wording that messages share."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Iterable, Sequence


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows it and does not obey it."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def quoted(text: str, limit: int = 60) -> str:
    """A user's text, short and safe to print."""
    return repr(str(text)) if len(text) <= limit else repr(text[:limit]) + "..."


def listed(names: Sequence[str], limit: int = 6) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(quoted(name) for name in names[:limit])
    return shown if len(names) <= limit else f"{shown} and {len(names) - limit:,} more"


def counted(count: int, noun: str) -> str:
    """A count with its noun: '1 row', '2,000 rows'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def unknown_column(name: str, columns: Iterable[str]) -> str:
    """The message for a column that is not there, with the nearest names that are."""
    known = list(columns)
    import difflib  # late, to keep `import mmapmatrix` quick

    by_folded = {column.casefold(): column for column in known[:20_000]}  # difflib takes 10 µs a name
    nearest = [by_folded[match] for match in difflib.get_close_matches(name.casefold(), by_folded)]
    hint = f"did you mean {listed(nearest)}?" if nearest else f"the columns are {listed(known) or 'others'}"
    return f"no column is named {quoted(name)}; {hint}"


def byte_size(count: float) -> str:
    """A size in powers of 1,000: '512 B', '1.5 GB'."""
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if count < 999.95:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} PB"


def column_differences(ours: Collection[str], theirs: Collection[str]) -> str:
    """How two sets of columns differ, such as "it lacks 'a' and adds 'b'". Empty where they have the same names."""
    own, other = set(ours), set(theirs)
    lacks, adds = [name for name in theirs if name not in own], [name for name in ours if name not in other]
    parts = [f"{verb} {listed(names)}" for verb, names in (("lacks", lacks), ("adds", adds)) if names]
    return f"it {' and '.join(parts)}" if parts else ""


def not_utf8(text: bytes) -> str:
    return f"{text[:60]!r} is not UTF-8; pass the file's encoding, such as 'cp1252'"


def either(choices: Sequence[str]) -> str:
    """Choices as a phrase: 'a, b or c'."""
    return " or ".join(filter(None, [", ".join(choices[:-1]), choices[-1]]))


def shortened(text: str, limit: int) -> str:
    """A text that is safe to print, cut in the middle if need be, since long names tend to differ at their ends."""
    text = printable(text if len(text) <= 2 * limit else text[:limit] + text[-limit:])
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[limit // 2 + 1 - limit :]}"


def separator_in_words(sep: str) -> str:
    return {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes", r"\s+": "spaces"}.get(sep, repr(sep))


# ---- Text in aligned columns, as a terminal shows it.


def table_text(rows: Sequence[Sequence[str]], left: int) -> str:
    """Printable texts in columns, the first `left` of them aligned to the left."""
    return side_by_side([padded(texts, at < left) for at, texts in enumerate(zip(*rows, strict=True))])


def side_by_side(columns: list[list[str]]) -> str:
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def padded(texts: Sequence[str], left: bool = False) -> list[str]:
    width = max(map(text_width, texts))
    spaces = [" " * (width - text_width(text)) for text in texts]
    return [text + space if left else space + text for text, space in zip(texts, spaces, strict=True)]


def text_width(text: str) -> int:
    """How many of a terminal's cells a text takes."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char))
