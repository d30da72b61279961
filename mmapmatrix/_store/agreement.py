"""Whether several files are parts of one matrix, and what is known about the whole."""

from collections.abc import Mapping, Sequence
from itertools import chain

from mmapmatrix._base import Kind, notify, quoted
from mmapmatrix._store.contract import Store
from mmapmatrix._store.metadata import Metadata
from mmapmatrix._table.categories import code_limit, has_same_codes
from mmapmatrix._table.labels import JoinedLabels, Labels, kind_in_words
from mmapmatrix._table.moments import Moments
from mmapmatrix._table.schema import numbered_names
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
    pairs = enumerate(zip(_names(part), _names(first), strict=True))
    at, (ours, theirs) = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
    raise FormatError(f"{mismatch}: its column {at + 1:,} is {quoted(ours)}, not {quoted(theirs)}")


def merged_metadata(parts: Sequence[Store]) -> Metadata:
    """The metadata of parts with the same columns."""
    filled = _filled(parts)
    labels = [part.metadata.labels for part in filled if part.metadata.labels is not None]
    has_labels = len(labels) == len(filled)
    return Metadata(
        columns=next((part.metadata.columns for part in parts if part.metadata.columns), None),
        labels=JoinedLabels(labels) if has_labels else None,
        index_name=filled[0].metadata.index_name if has_labels else None,
        categories=_merged_categories(filled),
        moments=_merged_moments(filled),
    )


def _merged_moments(parts: Sequence[Store]) -> Moments | None:
    stored = [part.metadata.moments for part in parts if part.metadata.moments]
    return Moments.merged(parts[0].shape[1], stored) if len(stored) == len(parts) else None


def tell_of_packing(parts: Sequence[Store], is_transformed: bool) -> None:
    """A transform is taken to unpack the values, where one can serve for all the parts."""
    first = next((part for part in parts if part.packing), None)
    if first is None or first.packing is None:
        return
    other = next((part for part in parts if part.packing != first.packing), None)
    if is_transformed and other is None:
        return
    source = repr(_name(first)) if other or len(parts) == 1 else "files"
    apart = f". {_name(other)} is packed otherwise, so convert each file on its own" if other else ""
    notify(
        Kind.PACKED_VALUES,
        f"the values of {_name(first)} are served as they are stored, without its "
        f"{', '.join(first.packing.attributes)}; for the true values, run mmapmatrix.convert({source}, "
        f"'unpacked.npy', key={first.key!r}, dtype='float64', transform=lambda x: {first.packing.formula}){apart}",
    )


def tell_of_mixed_labels(parts: Sequence[Store]) -> None:
    kinds = [(_name(part), _kind(part.metadata.labels)) for part in _filled(parts)]
    labelled, bare = [pair for pair in kinds if pair[1]], [name for name, kind in kinds if not kind]
    if labelled and bare:
        text = f"{labelled[0][0]} has row labels but {bare[0]} has none, so the whole has none"
        notify(Kind.LABELS_CHANGED, text)
    elif others := [pair for pair in labelled if pair[1] != labelled[0][1]]:
        (first, first_kind), (other, kind) = labelled[0], others[0]
        text = f"{first} has {first_kind} as row labels but {other} has {kind}, so all are read as text"
        notify(Kind.LABELS_CHANGED, text)


def _filled(parts: Sequence[Store]) -> Sequence[Store]:
    """A file without rows had nothing to learn its labels or categories from."""
    return [part for part in parts if part.shape[0]] or parts[:1]


def _merged_categories(parts: Sequence[Store]) -> Mapping[str, tuple[str, ...]]:
    """By first appearance, so the first part keeps its codes, and a part that is added changes no other's."""
    merged = {}
    for name in dict.fromkeys(name for part in parts for name in part.metadata.categories):
        for bare in (part for part in parts if name not in part.metadata.categories):
            if not _is_all_missing(bare, name):
                other = next(other for other in parts if name in other.metadata.categories)
                raise FormatError(
                    f"{quoted(name)} holds categories in {_name(other)} but numbers in {_name(bare)}; {_LIKE}"
                )
        lists = [part.metadata.categories.get(name, ()) for part in parts]
        merged[name] = max(lists, key=len)
        if not all(has_same_codes(own, merged[name]) for own in lists):
            merged[name] = tuple(dict.fromkeys(chain.from_iterable(lists)))
            if len(merged[name]) > code_limit(parts[0].dtype):
                raise FormatError(
                    f"{_name(parts[0])} and the other files have {len(merged[name]):,} categories in {quoted(name)} "
                    f"together, too many for {parts[0].dtype}; convert each to a wider dtype"
                )
    return merged


def _is_all_missing(part: Store, column: str) -> bool:
    moments, names = part.metadata.moments, _names(part)
    return moments is not None and not moments.to_stats(names).count[names.index(column)]


def _names(part: Store) -> tuple[str, ...]:
    return part.metadata.columns or numbered_names(part.shape[1])


def _name(part: Store) -> str:
    return part.files[0].path


def _kind(labels: Labels | None) -> str:
    return "" if labels is None else kind_in_words(labels.dtype)
