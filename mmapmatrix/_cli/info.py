"""`mmapmatrix info`."""

import json
import math
from typing import Annotated, Any

import typer

import mmapmatrix as mm
from mmapmatrix._cli._parameters import Key, Sources
from mmapmatrix._cli._terminal import show, show_summary
from mmapmatrix._display.summary import STATISTICS


def command(
    sources: Sources,
    as_json: Annotated[bool, typer.Option("--json", help="Print what is stored, in full, as JSON.")] = False,
    key: Key = None,
) -> None:
    """Summarize a matrix, without a pass over its rows."""
    matrix = mm.open(sources, key=key)
    if as_json:
        show(json.dumps(_without_nan(_description(matrix))))
    else:
        show_summary(matrix)


def _description(matrix: mm.Matrix) -> dict[str, Any]:
    store, index = matrix._store, matrix.index
    stats = None if matrix._known_moments is None else matrix.stats
    label_dtype = None if index is None else "text" if index.dtype.hasobject else str(index.dtype)
    return {
        "shape": matrix.shape,
        "dtype": str(matrix.dtype),
        "nbytes": matrix.nbytes,
        "format": store.format,
        "files": [{"path": file.path, "bytes": file.size} for file in store.files],
        "columns": matrix.columns,
        "index": None if index is None else {"name": index.name, "dtype": label_dtype},
        "categories": dict(matrix.categories),
        "stats": stats
        and {name: getattr(stats, name).tolist() for name in ("count", "missing", *STATISTICS)},
        "provenance": dict(store.metadata.provenance),
    }


def _without_nan(value: Any) -> Any:
    """JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _without_nan(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
