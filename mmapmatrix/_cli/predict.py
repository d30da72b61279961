"""`mmapmatrix predict`."""

import os
from typing import Annotated

import typer

import mmapmatrix as mm
from mmapmatrix._cli._parameters import Key, Overwrite, Sources
from mmapmatrix._cli._terminal import show
from mmapmatrix._messages import counted, listed, printable
from mmapmatrix.regress import LinearRegressor
from mmapmatrix.regress._base import Regressor
from mmapmatrix.regress._model_file import ModelFile


def command(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A file from `mmapmatrix fit`.")],
    sources: Sources,
    out: Annotated[str, typer.Option("-o", "--out", metavar="OUT", help="A .npy, .h5 or .csv file.")],
    key: Key = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's prediction for every row, under the row's label."""
    regressor, matrix = _load(os.path.expanduser(model)), mm.open(sources, key=key)
    regressor.predict(matrix, out=out, overwrite=overwrite)
    show(f"{printable(out)}: predicted {listed(regressor._schema.targets)} for {counted(len(matrix), 'row')}")


def _load(path: str) -> Regressor:
    if ModelFile.read(path).kind != "MLPRegressor":
        return LinearRegressor.load(path)
    from mmapmatrix.torch import MLPRegressor

    return MLPRegressor.load(path)
