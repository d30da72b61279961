"""Choosing the feed for a source."""

import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from mmapmatrix._convert.feed import Feed
from mmapmatrix._convert.job import Job
from mmapmatrix._convert.text_feed import TextFeed
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._sources import STANDARD_INPUT, Source, expand_sources, is_url
from mmapmatrix._store.publish import meta_path
from mmapmatrix._text.options import ReadOptions

_NOT_A_TABLE = re.compile(
    r"(?i)(^|/)(readme|licen[cs]e)[^/]*$|\.(md|rst|json|ya?ml|toml|log|crc|md5|sha256|py|ipynb)$"
)


def opener(
    source: Source, job: Job, like: Matrix | None, read_options: Mapping[str, Any]
) -> Callable[[], Feed]:
    """Check what can be checked without reading, and give a function that opens the feed."""
    options = ReadOptions.of(read_options)
    paths = expand_sources(source, lambda path: not _NOT_A_TABLE.search(path))
    refuse_output_among(paths, job.out)
    return lambda: TextFeed(paths, options, job.dtype, like)


def refuse_output_among(paths: list[str], out: str) -> None:
    for written in filter(os.path.exists, (out, meta_path(out))):
        if any(_is_same_file(path, written) for path in paths if not is_url(path)):
            raise ValueError(
                f"{written} is a source, so it cannot be the output; choose another name or folder"
            )


def _is_same_file(source: str, path: str) -> bool:
    with suppress(OSError):  # standard input may be no file at all
        return os.path.samestat(
            os.stat(sys.stdin.fileno() if source == STANDARD_INPUT else source), os.stat(path)
        )
    return False
