"""The rows of text files."""

from collections.abc import Iterator
from contextlib import closing
from copy import deepcopy
from dataclasses import fields, replace
from typing import Any

from mmapmatrix._base import config
from mmapmatrix._convert.sources.source import CannotResume, Request, Source
from mmapmatrix._io.archives import ByteStream
from mmapmatrix._io.paths import identify
from mmapmatrix._table.options import ConvertOptions, ReadOptions
from mmapmatrix._table.pieces import Piece, SerialPieces
from mmapmatrix._table.plan import Plan
from mmapmatrix._text.detect.advice import Call, Variable
from mmapmatrix._text.files import TextFiles, can_be_read_again, text_provenance
from mmapmatrix._text.reading import Counts, FileRecord, FileSection, Reached


class TextSource(Source):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        rules = self.rules(is_wide=not all(map(can_be_read_again, request.paths)))
        self._files = files = TextFiles(
            request.paths, request.options, rules, _call_of(request), request.like, request.decided, request.basis
        )
        self._reading, self.survey, self.coder = files.reading, files.survey, files.reading.coder
        self.decided, self.total = (files.first, files.survey.draft), files.total
        self.request = replace(request, options=files.options)
        if section := request.section:
            self._reading.section = section
            self._reading.records += [deepcopy(section.after)] if section.after else []
            self.coder.restore({**self.coder.categories(), **section.categories})

    def pieces(self) -> Iterator[Piece | SerialPieces[Piece]]:
        return self._files.pieces()

    def parts(self, workers: int) -> list[Request]:
        """A cluster's tasks.

        A file larger than a worker's share is cut into sections, if it can be read from any place.
        """
        requests, options = super().parts(workers), self.request.options
        if options.nrows is not None:
            return requests
        sizes = [identity.size if identity else 0 for identity in map(identify, self.request.paths)]
        share = min(max(-(-sum(sizes) // workers), config().smallest_cluster_text_bytes), config().cluster_part_bytes)
        parts = []
        for request, size in zip(requests, sizes, strict=True):
            if size > share and _has_ranges(request.paths[0], options.encoding):
                count = -(-size // share)
                starts = [size * number // count for number in range(count)]
                parts += [
                    replace(request, section=FileSection(*ends))
                    for ends in zip(starts, [*starts[1:], None], strict=True)
                ]
            else:
                parts.append(request)
        return parts

    def reached(self) -> Reached:
        reading = self._reading
        return Reached(reading.first_offset, reading.records[-1], self.coder.categories())

    def provenance(self, plan: Plan) -> dict[str, Any]:
        records, section = self._reading.records, self.request.section
        if section:  # a section may not know its line numbers, so it reports only what it has counted itself
            record, before = records[0], section.after.counts if section.after else Counts()
            own = Counts(
                record.counts.rows - before.rows, skipped_rows=record.counts.skipped_rows - before.skipped_rows
            )
            first = self._reading.first_offset
            records = [
                replace(
                    record, size=record.offset - first, decisions={**record.decisions, "from_byte": first}, counts=own
                )
            ]
        return text_provenance(records, self.request.options, plan)

    def recipe(self) -> dict[str, Any] | None:
        if not self._files.can_be_read_again:
            return None
        options, like = (
            {it.name: getattr(self.request.options, it.name) for it in fields(ReadOptions)},
            self.request.like,
        )
        del options["on_bad_lines"]  # this option makes no difference above the first bad row
        model = {"like": like and [like.columns, like.categories, repr(like.sides), str(like.dtype)]}
        return {**self._listed_sources(), **model, "the size of a piece": config().text_piece_bytes, **options}

    def resume(self, bookmark: dict[str, Any]) -> None:
        records = [FileRecord(**{**file, "counts": Counts(**file["counts"])}) for file in bookmark["files"]]
        self._require_same_files(record.identity for record in records)
        has_skipped = any(record.counts.skipped_rows for record in records)
        if has_skipped and self.request.options.on_bad_lines == "error":
            raise CannotResume("on_bad_lines has changed, and that run had skipped rows")
        self.survey.resume(bookmark["survey"])
        reading = self._reading
        reading.records, reading.done = records, sum(record.size for record in records[:-1])
        if reading.rows_wanted is not None:
            reading.rows_wanted -= sum(record.counts.rows for record in records)
        self.coder.restore(bookmark["categories"])

    def close(self) -> None:
        self._files.close()


def _has_ranges(path: str, encoding: str) -> bool:
    with closing(ByteStream(path, encoding)) as source:
        return source.has_ranges


def _call_of(request: Request) -> Call:
    job, is_cluster = request.job, request.scratch is not None
    given = {it.name: value for it in fields(ConvertOptions) if (value := getattr(job, it.name)) is not it.default}
    given |= {"dtype": str(job.dtype)} if job.dtype else {}
    unspelled: dict[str, Any] = {"like": request.like, "transform": job.transform, "client": is_cluster}
    unspelled["storage_options"] = job.storage_options  # shown by name only, as they may hold a secret
    given |= {name: Variable(name) for name, value in unspelled.items() if value}
    for name in ("threads", "progress") if is_cluster else ():  # a task's values for these are not the user's
        given.pop(name, None)
    is_part = request.decided is not None
    return Call(
        "convert", Variable("source") if is_part else request.paths, Variable("out") if is_part else job.out, given
    )


open_source = TextSource
