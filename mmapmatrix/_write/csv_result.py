"""The CSV that a conversion wrote, as a matrix."""

from collections.abc import Iterable
from contextlib import closing, suppress

from mmapmatrix._base import DType, Kind, collecting_notices, listed, notify
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._native import kernels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._store.store import Store
from mmapmatrix._store.text import open_text_later
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._text.detect.sniff import Opening, sniff
from mmapmatrix._text.layout import Dialect
from mmapmatrix._text.stream import TextStream

_OUR_MISSING = ("", "NaN")
_LONGEST_MISSING = len("#N/A N/A")


def open_written_csv(out: str, metadata: Metadata, rows: int, dtype: DType, has_labels: bool) -> Store:
    """Without a second pass until its rows are wanted, and with nothing left to detect."""
    names, categories = metadata.columns or (), metadata.categories
    if doubtful := _read_as_missing(word for words in categories.values() for word in words):
        is_hopeless = any(word in _OUR_MISSING for word in doubtful)
        remedy = (
            "a .npy or .h5 keeps them" if is_hopeless else "pass keep_default_na=False, na_values=['', 'NaN']"
        )
        text = f"the categories {listed(doubtful)} will be read from {out} as missing values; {remedy}"
        notify(Kind.CSV_READS_BACK_CHANGED, text)
    if not _header_is_detected(out):
        remedy = "read it with header=0, or rename them with columns"
        notify(Kind.CSV_READS_BACK_CHANGED, f"the column names in {out} look like a row, so {remedy}")
    options = ReadOptions(
        sep=",",
        header=0,
        index_col=0 if has_labels else None,
        skiprows=(),
        na_values=_OUR_MISSING if doubtful else (),
        keep_default_na=not doubtful,
        decimal=".",
        quotechar='"',
        comment=None,
        categorical=tuple(at for at, name in enumerate(names, has_labels) if name in categories),
    )
    return open_text_later(out, options, dtype, (rows, len(names)))


def _header_is_detected(out: str) -> bool:
    # A file that cannot be detected at all is refused, and so never misread.
    with closing(ByteStream(out)) as source, collecting_notices(), suppress(ValueError):
        return bool(sniff(Opening(TextStream(source)), ReadOptions()).header_line == 1)
    return True


def _read_as_missing(words: Iterable[str]) -> list[str]:
    """The parser is asked, as it has the list."""
    dialect = Dialect(",", '"', ".", ReadOptions()).native()
    short = (word for word in words if len(word.strip()) <= _LONGEST_MISSING)
    return sorted({word for word in short if kernels.is_missing_category(word, dialect)})
