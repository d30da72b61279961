"""Making the parts agree in labels and category codes, as if one machine had written them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain

from mmapmatrix._convert.cluster.tasks import Part, Recoded, Task
from mmapmatrix._convert.source import DEFAULT_DTYPE, Job
from mmapmatrix._table.categories import has_same_codes, require_room


def reconciled(
    tasks: list[Task], parts: list[Part], gather: Callable[[list[Task]], list[Part]]
) -> list[Part]:
    """The parts that have rows, some of them written again, so that all agree in labels and codes."""
    categories = _merged_categories(parts, tasks[0].job)
    filled = [at for at, part in enumerate(parts) if part.rows] or [0]
    chosen = {at: parts[at] for at in filled}

    def write_again(again: Mapping[int, Task]) -> None:
        chosen.update(zip(again, gather(list(again.values())), strict=True))

    # One machine turns labels into integers or times only if all can be, but each part has decided alone.
    # A part whose labels are all empty has dropped them, though among times they are missing times.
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
    as_is = replace(tasks[0].job, transform=None, columns=None)
    write_again(
        {
            at: Task(partial(Recoded, part.path, as_is, categories, keeps_labels), as_is)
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
        require_room(name, len(words), job.dtype or DEFAULT_DTYPE)
    return merged


def _agrees(part: Part, categories: Mapping[str, tuple[str, ...]]) -> bool:
    return all(
        name in categories and has_same_codes(own, categories[name]) for name, own in part.categories.items()
    )
