"""Text in aligned columns, as a terminal shows it."""

import unicodedata
from collections.abc import Sequence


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
    """In a terminal's cells."""
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(char) in "WF") for char in text if not unicodedata.combining(char)
    )
