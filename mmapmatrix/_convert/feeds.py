"""Choosing the feed for a source."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from mmapmatrix._convert import plan
from mmapmatrix._convert.download import download
from mmapmatrix._convert.feed import Feed
from mmapmatrix._convert.job import Job
from mmapmatrix._convert.kinds import Kind, find_sources, refuse_output_among
from mmapmatrix._convert.matrix_feed import MatrixFeed, plan_matrix
from mmapmatrix._convert.pipeline import is_csv
from mmapmatrix._convert.text_feed import TextFeed
from mmapmatrix._extras import require
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._sources import Source, is_url
from mmapmatrix._store.opening import open_parts
from mmapmatrix._text.options import ReadOptions
from mmapmatrix._text.source import source_name


@dataclass(frozen=True)
class Sources:
    """`convert`'s arguments about the input, checked as far as that takes no reading."""

    kind: Kind
    paths: list[str]
    matrix: Matrix | None
    """Where one was given in place of paths."""
    key: str | None
    options: ReadOptions
    like: Matrix | None

    @classmethod
    def of(
        cls, source: Matrix | Source, out: str, key: str | None, like: Matrix | None, given: Mapping[str, Any]
    ) -> "Sources":
        options = ReadOptions.of(given)
        if not isinstance(source, Matrix) and getattr(source, "ndim", 0) == 2:
            raise TypeError(
                f"a source is a Matrix or the names of files; write this {type(source).__name__} with mmapmatrix.create"
            )
        if isinstance(source, Matrix):
            matrix, kind, paths = source, Kind.MATRIX, [file.path for file in source._store.files]
            refuse_output_among(paths, out)
        else:
            matrix, (kind, paths) = None, find_sources(source, out)
        where = "the source" if matrix is not None else source_name(paths[0])
        if kind is not Kind.TEXT and (
            others := [name for name in options.changed() if name not in plan.OPTIONS]
        ):
            raise ValueError(
                f"{where} is {kind}, not text, so {' and '.join(others)} cannot apply; it takes "
                f"{', '.join(plan.OPTIONS)}" + (", and columns renames" if "names" in others else "")
            )
        if key is not None and (matrix is not None or kind is not Kind.MATRIX):
            raise ValueError(f"key names an array inside an HDF5 or .npz file, but {where} is {kind}")
        if kind is Kind.PARQUET:
            require("pyarrow", "parquet")
        return cls(kind, paths, matrix, key, options, like)

    @property
    def provenance(self) -> dict[str, Any]:
        return {
            "sources": [{"path": source_name(path)} for path in self.paths],
            "options": self.options.changed(),
        }

    def open_feed(self, job: Job) -> Feed:
        if self.kind is Kind.TEXT:
            return TextFeed(self.paths, self.options, job.dtype, self.like)
        if self.kind is Kind.PARQUET:
            from mmapmatrix._convert.parquet_feed import ParquetFeed, plan_parquet

            layout = plan_parquet(self.paths, self.options, self.like)
            plan.note_lost_digits(layout.plan.doubles, job.is_default_dtype)
            return ParquetFeed(self.paths, self.options, job.dtype, layout, job.is_default_dtype)
        # A map outlives its file's name, so not even a kill leaves the copies behind from here on.
        with self.mapped(os.path.dirname(os.path.abspath(job.out)), job.progress) as (matrix, identity):
            chosen = plan_matrix(matrix, self.options, self.like)
            is_storable = matrix.dtype.kind in "iuf" and matrix.dtype.itemsize <= 8
            if is_csv(job.out) and job.is_default_dtype and is_storable and not job.transform:
                job = replace(
                    job, dtype=matrix.dtype, is_default_dtype=False
                )  # text has room for every digit
            plan.note_lost_digits(chosen.doubles, job.is_default_dtype)
            return MatrixFeed(matrix, chosen, job.dtype, self.provenance, identity)

    @contextmanager
    def mapped(self, folder: str, progress: bool | None) -> Iterator[tuple[Matrix, Any]]:
        """The wanted rows, with remote files copied into `folder` meanwhile; and what identifies such copies."""
        with ExitStack() as stack:
            matrix, identity = self.matrix, None
            if matrix is None:
                paths, identities = list(self.paths), list[Any]()
                if any(map(is_url, paths)):
                    copies = stack.enter_context(tempfile.TemporaryDirectory(".partial", "download-", folder))
                    for at, path in enumerate(self.paths):
                        if is_url(path):
                            paths[at], found = download(path, os.path.join(copies, str(at)), progress)
                        else:
                            found = [path, os.stat(path).st_mtime_ns]
                        identities.append(found)
                    identity = [self.key, identities]
                matrix = Matrix(open_parts(paths, self.key, in_order=True))
            nrows = self.options.nrows
            yield matrix if nrows is None else matrix.select(slice(nrows)), identity
