"""`mmapmatrix predict`: write a saved model's predictions to a file."""

import argparse
import os

import mmapmatrix as mm
from mmapmatrix._base import counted, listed, printable
from mmapmatrix._cli.flags import Flags, columns_of
from mmapmatrix._cli.terminal import show
from mmapmatrix._models.estimator import ModelFile, Regressor
from mmapmatrix._models.examples import opened
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor


def add_flags(flags: Flags) -> None:
    flags.add_argument("model", metavar="MODEL", help="A file from `mmapmatrix fit`.")
    flags.add_data()
    flags.add_out("OUT", "A .npy, .h5, .csv or .parquet file.")
    flags.add_argument("--keep", action="append", metavar="NAMES", help="Columns to copy into OUT, with commas.")
    flags.add_options("overwrite", "progress")


def run(given: argparse.Namespace) -> None:
    regressor = _load(os.path.expanduser(given.model))
    matrix = opened(given.sources, regressor._spec) if given.key is None else mm.open(given.sources, key=given.key)
    keep = columns_of(given.keep, matrix) if given.keep else None
    regressor.predict(matrix, out=given.out, keep=keep, overwrite=given.overwrite, progress=given.progress)
    targets = listed(regressor._spec.targets)
    show(f"{printable(given.out)}: predicted {targets} for {counted(len(matrix), 'row')}")


def _load(path: str) -> Regressor:
    if (kind := ModelFile.read(path).kind) != "MLPRegressor":
        return (ElasticNetRegressor if kind == "ElasticNetRegressor" else LinearRegressor).load(path)
    from mmapmatrix.torch import MLPRegressor

    return MLPRegressor.load(path)
