"""The CSV that a conversion wrote, as a matrix."""

from collections.abc import Iterable
from contextlib import closing, suppress

from mmapmatrix._convert.pipeline import Written
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import listed, notify
from mmapmatrix._store.csv import open_text_later
from mmapmatrix._text.dialect import Dialect
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.sample import MISSING, Sample
from mmapmatrix._text.sniff import sniff
from mmapmatrix._text.source import Source
from mmapmatrix._text.stream import TextStream

_OUR_MISSING = ("", "NaN")
_LONGEST_MISSING = len("#N/A")


def open_written_csv(out: str, written: Written) -> Matrix:
    """Without a second pass until its rows are wanted, and with nothing left to detect."""
    names, categories = written.metadata.columns or (), written.metadata.categories
    if doubtful := _read_as_missing(word for words in categories.values() for word in words):
        is_hopeless = any(word in _OUR_MISSING for word in doubtful)
        remedy = (
            "a .npy or .h5 keeps them" if is_hopeless else "pass keep_default_na=False, na_values=['', 'NaN']"
        )
        notify(f"the categories {listed(doubtful)} will be read from {out} as missing values; {remedy}")
    if not _header_is_detected(out):
        notify(
            f"the column names in {out} look like a row, so read it with header=0, or rename them with columns"
        )
    options = ReadOptions(
        sep=",",
        header=0,
        index_col=0 if written.has_labels else None,
        skiprows=(),
        na_values=_OUR_MISSING if doubtful else (),
        keep_default_na=not doubtful,
        decimal=".",
        quotechar='"',
        comment=None,
        categorical=tuple(at for at, name in enumerate(names, written.has_labels) if name in categories),
    )
    return Matrix(open_text_later(out, options, written.dtype, (written.rows, len(names))))


def _header_is_detected(out: str) -> bool:
    with closing(Source(out)) as source, suppress(ValueError):  # what it cannot detect at all, it refuses
        return bool(sniff(TextStream(source), ReadOptions(), None, None).decisions()["header_line"] == 1)
    return True


def _read_as_missing(words: Iterable[str]) -> list[str]:
    """The parser is asked, as it has the list."""
    short = sorted({word for word in words if len(word) <= _LONGEST_MISSING and '"' not in word})
    text = "".join(f'0,"{word}"\n' for word in short).encode()
    looks = Sample(text, Dialect(",", '"', ".", ReadOptions())).cells["look"][1::2]
    return [word for word, look in zip(short, looks, strict=True) if look <= MISSING]
