"""Whether several files are parts of one matrix, and what is known about the whole."""

from collections.abc import Mapping, Sequence

from mmapmatrix._messages import quoted
from mmapmatrix._stats import Moments
from mmapmatrix._store.contract import Store
from mmapmatrix._store.labels import JoinedLabels, Labels
from mmapmatrix._store.metadata import Metadata
from mmapmatrix.errors import FormatError

_LIKE = "convert all the parts with like= (--like) naming one matrix, or convert their sources in one run"


def require_same_columns(first: Store, part: Store) -> None:
    """Refuse a part that cannot follow `first`."""
    mismatch = f"{_name(part)} cannot be opened with {_name(first)}"
    if part.shape[1] != first.shape[1]:
        raise FormatError(f"{mismatch}: it has {part.shape[1]:,} columns, not {first.shape[1]:,}")
    if part.dtype != first.dtype:
        raise FormatError(f"{mismatch}: its dtype is {part.dtype}, not {first.dtype}; convert one of them")
    if part.metadata.columns == first.metadata.columns or _names(part) == _names(first):
        return
    for nameless in (store for store in (first, part) if store.metadata.columns is None):
        raise FormatError(
            f"{mismatch}: {_name(nameless)} has no column names to compare; "
            "put back its .meta, or convert it with columns= (--columns)"
        )
    at, ours, theirs = next(
        (at, ours, theirs)
        for at, (ours, theirs) in enumerate(zip(_names(part), _names(first), strict=True))
        if ours != theirs
    )
    raise FormatError(f"{mismatch}: its column {at + 1:,} is {quoted(ours)}, not {quoted(theirs)}")


def merged_metadata(parts: Sequence[Store]) -> tuple[Metadata, list[str]]:
    """The metadata of parts with the same columns, and any notices about it."""
    # A file without rows had nothing to learn its labels or categories from.
    filled = [part for part in parts if part.shape[0]] or parts[:1]
    labels, notices = _merged_labels(filled)
    metadata = Metadata(
        columns=next((part.metadata.columns for part in parts if part.metadata.columns), None),
        labels=labels,
        index_name=None if labels is None else filled[0].metadata.index_name,
        categories=_merged_categories(filled),
        moments=_merged_moments(filled),
    )
    return metadata, notices


def _merged_moments(parts: Sequence[Store]) -> Moments | None:
    moments = Moments.empty(parts[0].shape[1])
    for part in parts:
        if part.metadata.moments is None:
            return None
        moments.merge(part.metadata.moments)
    return moments


def _merged_labels(parts: Sequence[Store]) -> tuple[Labels | None, list[str]]:
    labelled = [(part, part.metadata.labels) for part in parts if part.metadata.labels is not None]
    if not labelled:
        return None, []
    first, first_labels = labelled[0]
    if len(labelled) < len(parts):
        bare = next(part for part in parts if part.metadata.labels is None)
        return None, [f"{_name(first)} has row labels but {_name(bare)} has none, so the whole has none"]
    notices = [
        f"{_name(first)} has {_kind(first_labels)} as row labels but {_name(part)} has {_kind(labels)}, "
        "so all are read as text"
        for part, labels in labelled
        if _kind(labels) != _kind(first_labels)
    ]
    return JoinedLabels([labels for _, labels in labelled]), notices[:1]


def _merged_categories(parts: Sequence[Store]) -> Mapping[str, tuple[str, ...]]:
    """Stored codes are never changed, so each part's categories must be the start of the longest list."""
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part.metadata.categories):
        fullest = max(parts, key=lambda part: len(part.metadata.categories.get(name, ())))
        merged[name] = words = fullest.metadata.categories.get(name, ())
        for part in parts:
            own = part.metadata.categories.get(name)
            if own is None and not _is_all_missing(part, name):
                other = next(other for other in parts if name in other.metadata.categories)
                raise FormatError(
                    f"{quoted(name)} holds categories in {_name(other)} but numbers in {_name(part)}; {_LIKE}"
                )
            if own and own != words[: len(own)]:
                code = next(code for code, word in enumerate(own) if word != words[code])
                raise FormatError(
                    f"in the column {quoted(name)}, code {code} means {quoted(own[code])} in {_name(part)} "
                    f"but {quoted(words[code])} in {_name(fullest)}; {_LIKE}"
                )
    return merged


def _is_all_missing(part: Store, column: str) -> bool:
    moments, names = part.metadata.moments, _names(part)
    return moments is not None and not moments.to_stats(names).count[names.index(column)]


def _names(part: Store) -> tuple[str, ...]:
    return part.metadata.columns or tuple(map(str, range(part.shape[1])))


def _name(part: Store) -> str:
    return part.files[0].path


def _kind(labels: Labels) -> str:
    return {"O": "text", "M": "times"}.get(labels.dtype.kind, "integers")
