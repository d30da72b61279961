"""The one table of file formats, which says how to recognize each and what reads it."""

import io
import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property


class FormatKind(Enum):
    STORE = auto()
    """A matrix that opens in place, through `_store/MODULE.py`."""
    SOURCE = auto()
    """A table that `convert` reads, through `_convert/sources/MODULE.py`."""
    ARCHIVE = auto()
    """Packed text."""
    UNREADABLE = auto()
    """A format that is known only so that a message can name it."""


@dataclass(frozen=True)
class Format:
    kind: FormatKind
    name: str
    magic: bytes
    """A regular expression for the first bytes."""
    module: str = ""
    suffixes: tuple[str, ...] = ()
    rare_suffixes: tuple[str, ...] = ()
    """Suffixes that other formats use too, so that a file with one may be anything."""
    needs: tuple[str, str] | None = None
    """A module that reading it takes, and the extra that brings that."""

    @cached_property
    def pattern(self) -> re.Pattern[bytes]:
        return re.compile(self.magic)


NPY = Format(FormatKind.STORE, ".npy", rb"\x93NUMPY", "npy", (".npy",))
NPZ = Format(FormatKind.STORE, ".npz", rb"PK(\x03\x04|\x05\x06)", "npz", (".npz",))
HDF5 = Format(FormatKind.STORE, "HDF5", rb"\x89HDF\r\n\x1a\n", "hdf5", (".h5", ".hdf5"), (".hdf", ".h5ad", ".mat"))
FORMATS = [
    NPY,
    NPZ,
    HDF5,
    Format(
        FormatKind.SOURCE,
        "Parquet",
        rb"PAR1\x15",
        "parquet",
        (".parquet", ".parq", ".pq"),
        needs=("pyarrow", "parquet"),
    ),
    Format(FormatKind.SOURCE, "Feather", rb"ARROW1\0", "feather", (".feather", ".arrow"), needs=("pyarrow", "parquet")),
    Format(FormatKind.ARCHIVE, "gzip", rb"\x1f\x8b"),
    Format(FormatKind.ARCHIVE, "bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P)"),
    Format(FormatKind.ARCHIVE, "xz", rb"\xfd7zXZ\x00"),
    Format(FormatKind.ARCHIVE, "zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18"),
    Format(FormatKind.ARCHIVE, "zip", NPZ.magic),
    Format(FormatKind.UNREADABLE, "an Excel workbook (.xls); save the sheet as CSV", rb"\xd0\xcf\x11\xe0"),
    Format(FormatKind.UNREADABLE, "a PDF", rb"%PDF-"),
    Format(FormatKind.UNREADABLE, "an image", rb"\x89PNG|\xff\xd8\xff|GIF8[79]a"),
    Format(FormatKind.UNREADABLE, "an SQLite database; export the table as CSV", rb"SQLite format 3\0"),
    Format(FormatKind.UNREADABLE, "Feather of version 1; save it again, as today's Feather or Parquet", rb"FEA1"),
    Format(FormatKind.UNREADABLE, "a pickle, which is never loaded; save it as .npy or Parquet", rb"\x80[\x02-\x05]"),
    Format(FormatKind.UNREADABLE, "a classic netCDF file; make it HDF5 with nccopy -k nc4", rb"CDF[\x01\x02\x05]"),
    Format(
        FormatKind.UNREADABLE,
        "a MATLAB file of version 5; save it with -v7.3, which is HDF5, or convert an array of scipy.io.loadmat",
        rb"MATLAB 5\.0 MAT",
    ),
    Format(
        FormatKind.UNREADABLE,
        "an archive; unpack it first",
        rb"7z\xbc\xaf|Rar!\x1a|\x04\x22\x4d\x18|(?s:.{257})ustar[\0 ]",
    ),
]
START_BYTES = 512


def format_by_start(start: bytes, *kinds: FormatKind) -> Format | None:
    return next((each for each in FORMATS if each.kind in kinds and each.pattern.match(start)), None)


def format_by_content(file: io.RawIOBase) -> Format | None:
    """The format of a store or a source by its first bytes, or None for any other file."""
    if found := format_by_start(file.read(START_BYTES) or b"", FormatKind.STORE, FormatKind.SOURCE):
        return found
    for doubling in range(12):  # HDF5 may start after a user block of 512, 1,024, ... bytes
        file.seek(512 << doubling)
        if not (start := file.read(8)):
            break
        if HDF5.pattern.match(start):
            return HDF5
    return None


def format_by_name(path: str, with_rare: bool = False) -> Format | None:
    name = path.lower()
    for each in FORMATS:
        if name.endswith(each.suffixes) or (with_rare and name.endswith(each.rare_suffixes)):
            return each
    return None


def is_matrix_name(path: str, with_rare: bool = False) -> bool:
    found = format_by_name(path, with_rare)
    return found is not None and found.kind is FormatKind.STORE
