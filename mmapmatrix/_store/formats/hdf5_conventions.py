"""What other tools mean by their HDF5 files: which dataset is the matrix, and how its values are packed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmapmatrix._base import listed, quoted
from mmapmatrix.errors import FormatError

DATASET = "data"
_SPARSE_MEMBERS = (("data", "indices", "indptr"), ("data", "ir", "jc"))  # SciPy's names, and MATLAB's
_MOST_SPELLED = 8


@dataclass(frozen=True)
class Choice:
    key: str
    passed_over: tuple[str, ...] = ()
    """Larger or sparse arrays that cannot be opened, but may well be what the user is after."""


def choose_dataset(opened: Any, key: str | None, path: str) -> Choice | Exception:
    """An error is given and not raised, as whatever is raised while h5py is at work counts as damage."""
    is_anndata = not key and not _is_dataset(opened, DATASET) and _is_anndata(opened)
    key = key or (DATASET if _is_dataset(opened, DATASET) else "X" if is_anndata else None)
    if key and _is_dataset(opened, key):
        return Choice(key)
    if key and _is_sparse(_item(opened, key)):
        return FormatError(
            f"{path} holds {quoted(key)} as a sparse matrix, and only dense ones can be opened; load it with the "
            "tool that wrote it, and append X[start:stop].toarray(), some rows at a time, to mmapmatrix.create"
        )
    sizes, sparse = _survey(opened)
    tables = list(sizes[2] or sizes[1])
    if key:
        choose = "; choose one with key" if is_anndata and tables else ""
        return KeyError(f"{path} has no dataset {quoted(key)}; it has {listed(tables) or 'none'}{choose}")
    if not sizes[2] and len(sparse) == 1:
        return choose_dataset(opened, sparse[0], path)
    if len(tables) > 1:
        return ValueError(f"{path} has several datasets; choose one of {listed(tables)} with key")
    if not tables:
        return FormatError(f"{path} has no numeric dataset of one or two dimensions")
    larger = [name for name, size in sizes[3].items() if size > opened[tables[0]].size]
    return Choice(tables[0], (*sparse, *larger))


def unpacking_of(dataset: Any) -> tuple[list[str], str]:
    """The attributes by which netCDF's conventions change the values, and that change as an expression in `x`."""
    names, formula = [], "x"
    attributes = dataset.attrs
    if dataset.dtype.kind == "i" and str(attributes.get("_Unsigned")).lower() in ("true", "b'true'"):
        names, formula = ["_Unsigned"], f"x.astype('uint{8 * dataset.dtype.itemsize}')"
    for name, sign, neutral in (("scale_factor", "*", 1), ("add_offset", "+", 0)):
        numbers = _numbers(attributes, name)
        if (numbers != neutral).any():
            floats = [float(str(number)) for number in numbers]  # float32's 0.01, and not 0.009999999776
            names.append(name)
            formula += f" {sign} {_spelled(floats, name)}"
    missing: list[float] = []
    for name in ("_FillValue", "missing_value"):
        numbers = _numbers(attributes, name)
        if len(numbers := numbers[~np.isnan(numbers)]):
            names.append(name)
            with np.errstate(over="ignore"):
                missing += (numbers.astype(dataset.dtype) if dataset.dtype.kind == "f" else numbers).tolist()
    if missing := list(dict.fromkeys(missing)):
        formula = f"np.where(np.isin(x, {_spelled(missing, 'missing_value')}), np.nan, {formula})"
    return names, formula


def _numbers(attributes: Any, name: str) -> Any:
    numbers = np.ravel(attributes[name] if name in attributes else [])  # noqa: SIM401  (`get` is slow to miss)
    return numbers if numbers.dtype.kind in "iuf" else np.empty(0)


def _spelled(numbers: list[float], name: str) -> str:
    """As Python. Too many for a message go by the attribute's name."""
    if len(numbers) > _MOST_SPELLED:
        return name
    text = ", ".join(map(repr, numbers)).replace("inf", "np.inf").replace("nan", "np.nan")
    return text if len(numbers) == 1 else f"np.array([{text}])"


def _item(opened: Any, key: str) -> Any:
    """None where there is nothing, or only a link to another file."""
    import h5py

    return None if isinstance(opened.get(key, getlink=True), h5py.ExternalLink) else opened.get(key)


def _is_dataset(opened: Any, key: str) -> bool:
    import h5py

    return isinstance(_item(opened, key), h5py.Dataset)


def _is_anndata(opened: Any) -> bool:
    """Its matrix is X. The other datasets, such as the coordinates of a UMAP, only describe that."""
    if "X" in opened:
        return "obsm" in opened or ("obs" in opened and "var" in opened) or _is_sparse(_item(opened, "X"))
    return str(opened.attrs.get("encoding-type")) == "anndata"


def _is_sparse(item: Any) -> bool:
    import h5py

    return isinstance(item, h5py.Group) and any(
        all(name in item for name in names) for names in _SPARSE_MEMBERS
    )


def _survey(opened: Any) -> tuple[dict[int, dict[str, int]], list[str]]:
    """The sizes of the numeric datasets of 1, 2 and 3 or more dimensions, and the sparse matrices."""
    sizes: dict[int, dict[str, int]] = {1: {}, 2: {}, 3: {}}
    sparse: list[str] = []

    def note(name: str, item: Any) -> None:
        if _is_sparse(item):
            sparse.append(name)
        elif getattr(item, "ndim", 0) and item.dtype.kind in "biufc":
            sizes[min(item.ndim, 3)][name] = item.size

    opened.visititems(note)
    return sizes, sparse
