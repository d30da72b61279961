"""`convert` on a Dask cluster: a task for each part, and then what makes the parts one matrix."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from mmapmatrix._convert.codes import require_room
from mmapmatrix._convert.feed import Feed
from mmapmatrix._convert.feeds import Sources
from mmapmatrix._convert.job import Job
from mmapmatrix._convert.kinds import Kind
from mmapmatrix._convert.matrix_feed import MatrixFeed, plan_matrix
from mmapmatrix._convert.parts_folder import PartsFolder
from mmapmatrix._convert.pipeline import UnfitCell
from mmapmatrix._convert.plan import note_lost_digits
from mmapmatrix._convert.tasks import Part, Task, open_again, write_part
from mmapmatrix._convert.text_feed import TextFeed
from mmapmatrix._extras import require
from mmapmatrix._matrix.matrix import Matrix
from mmapmatrix._messages import listed, notify
from mmapmatrix._progress import progress_bar
from mmapmatrix._sources import is_url
from mmapmatrix._store.concat import ConcatStore
from mmapmatrix._store.opening import local_files, open_parts
from mmapmatrix._text.source import source_name
from mmapmatrix._text.tally import give_notices

_SHARD_BYTES = 1 << 30
_MOST_NOTICES_OF_A_KIND = 3


def run(client: Any, sources: Sources, job: Job, threads: int | None) -> Matrix:
    """Write the folder `job.out`. `threads` is for each task; by default they share the cluster's."""
    if not isinstance(client, require("distributed", "dask").Client):
        raise TypeError(f"client is a distributed.Client, not {type(client).__name__}")
    if job.compression not in (None, "gzip"):
        raise ValueError(f"compression is 'gzip' or None, not {job.compression!r}")
    slots = max(sum(client.nthreads().values()), 1)
    with closing(PartsFolder(job.out, job.overwrite)) as folder, ExitStack() as stack:
        share = _Shares(sources, job)
        if sources.kind is Kind.MATRIX:
            share.matrix(stack.enter_context(sources.mapped(folder.scratch, job.progress))[0], slots)
        else:
            share.files()
        part_job = replace(
            job,
            out=os.path.join(folder.scratch, "part.h5" if job.compression else "part.npy"),
            threads=threads or max(slots // len(share.openers), 1),
            progress=False,
        )
        tasks = [Task(opener, part_job) for opener in share.openers]
        gather = partial(_gather, client, job)
        parts = gather(tasks)
        notices = _once(share.told, parts)
        tallies = [tally for part in parts for tally in part.tallies if tally[0] or tally[1].unseen]
        paths = [part.path for part in _reconciled(tasks, parts, gather)]
        if len(widths := {open_parts([path]).shape[1] for path in paths} if job.transform else ()) > 1:
            raise ValueError(f"the transform gives rows of {min(widths):,} and of {max(widths):,} columns")
        for notice in notices:
            notify(notice)
        give_notices(tallies, share.has_one_field)
        stack.close()
        folder.publish(paths)
    return Matrix(open_parts(local_files(job.out)))


class _Shares:
    """A function that opens the feed of each task. The columns are decided here, once for all."""

    def __init__(self, sources: Sources, job: Job) -> None:
        self._sources = sources
        self._job = job
        self.openers: list[Callable[[], Feed]] = []
        self.told: Sequence[str] = ()
        self.has_one_field = False

    def files(self) -> None:
        sources, dtype, is_default = self._sources, self._job.dtype, self._job.is_default_dtype
        options, like = sources.options, sources.like
        for path in (path for path in sources.paths if not is_url(path) and not os.path.isfile(path)):
            raise ValueError(f"a cluster reads files and URLs, and {source_name(path)} is neither")
        if options.nrows is not None and len(sources.paths) > 1:
            raise ValueError(
                "nrows counts through the files in turn, which a cluster cannot; leave out client"
            )
        paths = [path if is_url(path) else os.path.abspath(path) for path in sources.paths]
        if sources.kind is Kind.TEXT:
            with closing(TextFeed(paths, options, dtype, like)) as feed:
                first = feed.first
            self._refuse_open_codes(first.schema.categorical)
            self.told, self.has_one_field = first.notices, len(first.fields.names) == 1
            self.openers = [partial(TextFeed, [path], options, dtype, like, first) for path in paths]
        else:
            from mmapmatrix._convert.parquet_feed import ParquetFeed, plan_parquet

            layout = plan_parquet(paths, options, like)
            note_lost_digits(layout.plan.doubles, is_default)
            self._refuse_open_codes(list(layout.plan.categories))
            self.openers = [
                partial(ParquetFeed, [path], options, dtype, layout, is_default) for path in paths
            ]

    def matrix(self, matrix: Matrix, slots: int) -> None:
        sources, store = self._sources, matrix._store
        plan = plan_matrix(matrix, sources.options, sources.like)
        note_lost_digits(plan.doubles, self._job.is_default_dtype)
        self._refuse_open_codes([name for name in plan.categories if name not in matrix.categories])
        if isinstance(store, ConcatStore) and matrix._has_all_rows and _stand_alone(store):
            shards = [Matrix(part, None, matrix._columns) for part in store.parts]
        else:
            count = max(min(max(slots, -(-matrix.nbytes // _SHARD_BYTES)), len(matrix)), 1)
            shards = [matrix.shard(count, index) for index in range(count)]
        first_row = 0
        for shard in shards:
            names = sources.paths if len(sources.paths) == 1 else [file.path for file in shard._store.files]
            provenance = replace(sources, paths=names).provenance
            self.openers.append(
                partial(MatrixFeed, shard, plan, self._job.dtype, provenance, None, first_row)
            )
            first_row += len(shard)

    def _refuse_open_codes(self, names: Sequence[str]) -> None:
        if names and self._job.transform and self._sources.like is None:
            raise ValueError(
                f"on a cluster the codes of {listed(names)} are settled only after the transform has seen them; "
                "pass like, a matrix that has the categories"
            )


def _stand_alone(store: ConcatStore) -> bool:
    """Whether each file, opened alone, has the labels and the categorical columns that it has in the whole."""
    kinds = {
        (str(getattr(metadata.labels, "dtype", None)), frozenset(metadata.categories))
        for metadata in (store.metadata, *(part.metadata for part in store.parts))
    }
    return len(kinds) == 1


def _gather(client: Any, job: Job, tasks: Sequence[Task]) -> list[Part]:
    """The results in order, so that the error is the one that a single machine would meet first."""
    killed = require("distributed", "dask").KilledWorker
    futures, parts = [], list[Part]()
    try:
        for number, task in enumerate(tasks):
            futures.append(client.submit(write_part, task, pure=False, priority=-number))
        with progress_bar(job.progress, job.out, len(tasks), "part") as show:
            for future in futures:
                parts.append(future.result())
                show(len(parts))
    except UnfitCell as unfit:
        raise unfit.after(sum(part.rows for part in parts)) from None
    except killed as error:
        raise OSError(
            f"every worker that tried part {len(parts):,} died; look at their logs and memory limits"
        ) from error
    finally:
        for future in futures:
            future.release()
    return parts


def _reconciled(
    tasks: list[Task], parts: list[Part], gather: Callable[[list[Task]], list[Part]]
) -> list[Part]:
    """The parts that have rows, some of them written again, so that all agree in labels and codes."""
    categories = _merged_categories(parts, tasks[0].job)
    filled = [at for at, part in enumerate(parts) if part.rows] or [0]
    chosen = {at: parts[at] for at in filled}

    def write_again(again: Mapping[int, Task]) -> None:
        chosen.update(zip(again, gather(list(again.values())), strict=True))

    # One machine reads labels as integers or times only if all can be. A part drops labels that are all empty.
    kinds = {at: part.label_kinds for at, part in chosen.items() if part.label_kinds is not None}
    has_labels = any(part.has_labels for part in chosen.values())
    if has_labels and kinds:
        if frozenset.intersection(*kinds.values()):
            write_again(
                {
                    at: replace(tasks[at], labels="missing times")
                    for at in kinds
                    if chosen[at].has_empty_labels
                }
            )
        else:
            write_again({at: replace(tasks[at], labels="text") for at, some in kinds.items() if some})

    keeps_labels = all(part.has_labels for part in chosen.values())  # a transform may have dropped some
    copy = replace(tasks[0].job, transform=None, columns=None)
    write_again(
        {
            at: Task(partial(open_again, part.path, categories, keeps_labels), copy)
            for at, part in chosen.items()
            if part.has_labels != keeps_labels or not _agrees(part, categories)
        }
    )
    return list(chosen.values())


def _merged_categories(parts: list[Part], job: Job) -> dict[str, tuple[str, ...]]:
    """By first appearance. A column that a transform spoilt in one part has categories in none."""
    filled = [part for part in parts if part.rows] or parts[:1]
    names = [name for name in filled[0].categories if all(name in part.categories for part in filled)]
    merged = {
        name: tuple(dict.fromkeys(chain.from_iterable(p.categories[name] for p in filled))) for name in names
    }
    for name, words in merged.items():
        require_room(name, len(words), job.dtype)
    return merged


def _agrees(part: Part, categories: Mapping[str, tuple[str, ...]]) -> bool:
    return all(
        name in categories and own == categories[name][: len(own)] for name, own in part.categories.items()
    )


def _once(told: Sequence[str], parts: list[Part]) -> list[str]:
    """The parts' notices without repeats. Of those about one file, there is one of each kind."""
    kinds = Counter({notice.partition(" ")[0]: _MOST_NOTICES_OF_A_KIND for notice in told})
    notices: dict[str, None] = {}
    for part in parts:
        prefix = f"{part.tallies[0][0]}: "
        for notice in part.notices:
            is_about_file = notice.startswith(prefix)
            kind = notice.removeprefix(prefix).partition(" ")[0] if is_about_file else notice[:30]
            if notice not in notices and kinds[kind] < _MOST_NOTICES_OF_A_KIND:
                notices[notice] = None
                kinds[kind] += _MOST_NOTICES_OF_A_KIND if is_about_file else 1
    return list(notices)
