"""`mmapmatrix predict`: write a saved model's predictions to a file."""

import argparse
import importlib
import os
from typing import Any

import mmapmatrix as mm
from mmapmatrix import decomposition, regress
from mmapmatrix._base import counted, listed, printable
from mmapmatrix._cli.flags import Flags, columns_of
from mmapmatrix._cli.terminal import show
from mmapmatrix._models.classifier import Classifier
from mmapmatrix._models.estimator import Model, ModelFile
from mmapmatrix._models.examples import opened
from mmapmatrix.errors import FormatError


def add_flags(flags: Flags) -> None:
    flags.add_argument("model", metavar="MODEL", help="A file from `mmapmatrix fit`, or from a model's save.")
    flags.add_data()
    flags.add_out("OUT", "A .npy, .h5, .csv or .parquet file.")
    flags.add_argument("--keep", action="append", metavar="NAMES", help="Columns to copy into OUT, with commas.")
    flags.add_argument(
        "--exposure",
        metavar="NAME",
        help="For poisson, gamma and tweedie: a column, or 1 for the rates. By default, the column of training.",
    )
    flags.add_options("overwrite", "progress")


def run(given: argparse.Namespace) -> None:
    model = _load(os.path.expanduser(given.model))
    matrix = opened(given.sources, model._spec) if given.key is None else mm.open(given.sources, key=given.key)
    keep = columns_of(given.keep, matrix) if given.keep else None
    options = {"out": given.out, "keep": keep, "overwrite": given.overwrite, "progress": given.progress}
    if given.exposure is not None:
        if not isinstance(model, regress.GLMRegressor):
            raise ValueError("--exposure is for a model that was fitted with --model poisson, gamma or tweedie")
        options["exposure"] = 1 if given.exposure == "1" and "1" not in matrix.columns else given.exposure
    if isinstance(model, Classifier):
        model.predict_proba(matrix, **options)
        done = f"predicted the probability of each class of {listed(model._spec.targets)}"
    elif isinstance(model, decomposition.PCA):
        model.transform(matrix, **options)
        done = f"computed {counted(model.n_components_, 'component')}"
    else:
        model.predict(matrix, **options)
        done = f"predicted {listed(model._spec.targets)}"
    show(f"{printable(given.out)}: {done} for {counted(len(matrix), 'row')}")


def _load(path: str) -> Any:
    kind = ModelFile.read(path).kind
    modules = [importlib.import_module("mmapmatrix.torch")] if kind.startswith("MLP") else [regress, decomposition]
    for module in modules:
        if isinstance(found := getattr(module, kind, None), type) and issubclass(found, Model):
            return found.load(path)
    raise FormatError(f"{path} holds a model of class {printable(kind)}, which this release does not have")
