"""Files that are no table, and are named rather than misread.

%%MatrixMarket matrix ...     Matrix Market
1 3:0.5 7:0.25                LIBSVM: a target, then rising indices with their values
{"id": 1, "v": [0.1, 0.2]}    JSON, or JSON Lines
"""

import re

from mmapmatrix._io.formats import Role, format_by_start
from mmapmatrix._table.option_checks import INFER
from mmapmatrix._table.options import ReadOptions
from mmapmatrix._text.detect.sample import Refusal
from mmapmatrix._text.stream import line_ends

_START_BYTES = 1 << 13
_STORE_IT = "and store its rows with mmapmatrix.create"


def refuse_binary(text: bytes) -> None:
    if found := format_by_start(text, *Role):
        readable = "a binary matrix or archive; unpack it, and give it as a file"
        kind = found.name if found.role is Role.UNREADABLE else readable
        raise Refusal(f"this is not a table of text but {kind}")
    start = text[:4096]
    if start.startswith((b"\xff\xfe", b"\xfe\xff")) or 8 * start.count(b"\0") > len(start) > 8:
        raise Refusal("this is binary, or text that is not UTF-8; for UTF-16 pass encoding='utf-16'")
    try:
        text.isascii() or text.decode()
    except UnicodeDecodeError as error:
        line = len(line_ends(text[: error.start]))
        reason = f"byte {text[error.start]:#x} is not UTF-8; if the file is text, pass its encoding, such as 'cp1252'"
        raise Refusal(reason, line) from None


def refuse_other_formats(text: bytes, options: ReadOptions) -> None:
    """Whoever says where the table starts, or which fields to take, has looked at the file."""
    if (options.skiprows, options.header, options.comment) != (INFER,) * 3 or options.usecols is not None:
        return
    start = text[:_START_BYTES].removeprefix(b"\xef\xbb\xbf").lstrip()
    if start[:14].lower() == b"%%matrixmarket":
        raise Refusal(f"this is Matrix Market, not a table; read it with scipy.io.mmread, {_STORE_IT}")
    if start[:1] in b"[{" and re.match(rb'(\[\s*)?\{\s*"(?:[^"\\]|\\.)*"\s*:', start):
        is_lines = re.match(rb"\{[^\r\n]", start) is not None
        kind, call = (
            ("JSON Lines", "read_json(path, lines=True)") if is_lines else ("JSON", "read_json(path)")
        )
        raise Refusal(
            f"this is {kind}, not a table; read it with pandas.{call}, save it as Parquet, and convert that"
        )
    if b":" in start and _is_libsvm(start):
        raise Refusal(
            f"this is LIBSVM, not a table; read it with sklearn.datasets.load_svmlight_file, {_STORE_IT}"
        )


def _is_libsvm(start: bytes) -> bool:
    """Times of day, as in `1 12:30 13:45`, are not."""
    lines = [line.partition(b"#")[0].split() for line in start.splitlines()]
    values: list[bytes] = []
    for words in filter(None, lines[:20]):
        words = (
            words[:-1] if len(start) > _START_BYTES // 2 and len(words) > 2 else words
        )  # it may be cut short
        has_target = re.fullmatch(rb"[-+\d.,eE]+", words[0]) is not None
        pairs = [
            re.fullmatch(rb"(\d+):([-+\d.eE]+)", it)
            for it in words[has_target:]
            if not it.startswith(b"qid:")
        ]
        indices = [int(pair[1][:18]) for pair in pairs if pair]
        if len(indices) < len(pairs) or indices != sorted(set(indices)) or not (has_target or values):
            return False
        values += [pair[2] for pair in pairs if pair]
    return not all(re.fullmatch(rb"[0-5]\d(\.\d+)?", value) for value in values)
