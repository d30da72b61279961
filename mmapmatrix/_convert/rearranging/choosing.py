"""What stands between a source and its writer."""

from contextlib import AbstractContextManager, nullcontext

from mmapmatrix._convert.source import Job, Source
from mmapmatrix._write.writer import Sink, Writer


def require_possible(job: Job, has_like: bool, has_client: bool) -> None:
    if job.sort_by is not None and not job.sort_by:
        raise ValueError("sort_by names no column")
    if job.transpose and (job.sort_by or has_like):
        raise ValueError(
            f"{'sort_by' if job.sort_by else 'like'} could be about the columns before transpose or after it; "
            "convert twice, with one of them each time"
        )
    if has_client and (job.transpose or job.sort_by):
        raise ValueError(
            f"{'transpose' if job.transpose else 'sort_by'} runs on one machine; "
            "convert on the cluster first, and then convert its result without client"
        )


def sink_for(writer: Writer, source: Source) -> AbstractContextManager[Sink]:
    # Imported late, as most conversions need neither.
    if source.request.job.transpose:
        from mmapmatrix._convert.rearranging.transposer import Transposer

        return Transposer(writer, source)
    if source.request.job.sort_by:
        from mmapmatrix._convert.rearranging.sorter import Sorter

        return Sorter(writer, source)
    return nullcontext(writer)
