"""`mmapmatrix info`: print a matrix's summary, as text or as JSON."""

import argparse
from typing import Any

import mmapmatrix as mm
from mmapmatrix._cli.flags import Flags
from mmapmatrix._cli.terminal import show, show_json
from mmapmatrix._inspect.preview import Preview
from mmapmatrix._inspect.summary import STATISTICS
from mmapmatrix._matrix.opening import view_of
from mmapmatrix._table.side_columns import SideType
from mmapmatrix._view.view import View


def add_flags(flags: Flags) -> None:
    flags.add_data()
    flags.add_argument("--json", action="store_true", help="Print what is stored, in full, as JSON.")


def run(given: argparse.Namespace) -> None:
    view = view_of(mm.open(given.sources, key=given.key))
    if given.json:
        show_json(_description(view))
    else:
        show(Preview(view).text())


def _type_of(type: SideType) -> dict[str, Any]:
    return {"dtype": "text" if type.is_text else str(type.dtype)} | ({"zone": type.zone} if type.zone else {})


def _description(view: View) -> dict[str, Any]:
    store, index = view.store, view.index
    stats = moments.to_stats(view.names) if (moments := view.known_moments) else None
    sides = {side.key: _type_of(side.type) for side in view.schema.sides}
    labels = sides.pop(None, {})
    return {
        "shape": view.shape,
        "dtype": str(view.dtype),
        "nbytes": view.nbytes,
        "format": store.format,
        "files": [{"path": file.path, "bytes": file.size} for file in store.files],
        "columns": view.names,
        "index": None if index is None else {"name": index.name, **labels},
        "side_columns": [{"name": key, **about, "position": view.side_positions[key]} for key, about in sides.items()],
        "units": dict(view.schema.units),
        "categories": dict(view.categories),
        "stats": stats and {name: getattr(stats, name).tolist() for name in ("count", "missing", *STATISTICS)},
        "provenance": dict(store.metadata.provenance),
    }
