"""The natural order of texts: numbers first, by value, and then other texts in any letter case, `a2` before `a10`."""

from collections.abc import Sequence

from mmapmatrix._base import Indices, require_memory
from mmapmatrix._native import kernels
from mmapmatrix._table.keys import text_ranks
from mmapmatrix._table.side_columns import TextColumn

_KEY_BYTES_A_BYTE, _KEY_BYTES_A_TEXT = 4, 16


def ranks_of(texts: Sequence[str]) -> Indices:
    """The place of each text among the distinct ones in order."""
    return text_ranks(_keys_of(TextColumn.of_texts(kernels.Texts(texts))))


def natural_ranks(column: TextColumn) -> Indices:
    """`ranks_of` a side column's texts, with the missing ones last."""
    return text_ranks(_keys_of(column.as_served()).without(column.is_missing()))


def _keys_of(texts: TextColumn) -> TextColumn:
    size = _KEY_BYTES_A_BYTE * len(texts.text) + _KEY_BYTES_A_TEXT * len(texts)
    require_memory(size, f"putting {len(texts):,} texts in order", "take fewer rows at a time")
    folded = texts
    if texts.text.max(initial=0) > 127:  # the kernel folds only ASCII
        strings = kernels.Texts.of_arrays(texts.text, texts.ends)
        folded = TextColumn.of_texts(kernels.Texts(strings[at].casefold() for at in range(len(texts))))
    return TextColumn.of_texts(kernels.natural_keys(texts.text, texts.ends, folded.text, folded.ends))
