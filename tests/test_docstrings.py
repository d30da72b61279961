"""Every public function and class documents its arguments, and has an example that runs."""

import doctest
import inspect
import pydoc
import re
import typing

import pytest

import mmapmatrix as mm
import mmapmatrix.decomposition
import mmapmatrix.numpy
import mmapmatrix.regress
import mmapmatrix.torch
from mmapmatrix._convert.create import Appender
from mmapmatrix._table.options import READ_OPTIONS
from mmapmatrix._view.index import Index


def public_names():
    modules = (mm, mmapmatrix.decomposition, mmapmatrix.regress, mmapmatrix.torch)
    found = {name: getattr(module, name) for module in modules for name in module.__all__} | {"Index": Index}
    found |= {f"numpy.{name}": getattr(mmapmatrix.numpy, name) for name in mmapmatrix.numpy.__all__}
    for owner in [*filter(inspect.isclass, found.values()), Appender]:
        for name, member in inspect.getmembers(owner, inspect.isroutine):
            if not name.startswith("_") and (getattr(member, "__module__", None) or "").startswith("mmapmatrix"):
                found[f"{owner.__name__}.{name}"] = member
    return found


PUBLIC = public_names()
MADE_BY_US = (
    "Matrix",
    "Index",
    "GroupBy",
    "Folds",
    "Profile",
    "Finding",
    "MatrixError",
    "FormatError",
    "MatrixWarning",
)


def run_example(thing):
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(thing), {"mm": mm}, thing.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(test)
    assert tried
    assert not failed


@pytest.mark.parametrize("name", PUBLIC)
def test_its_example_runs(in_a_folder, name, monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    run_example(mm.convert)  # which writes the files that the others read
    run_example(PUBLIC[name])


@pytest.mark.parametrize("name", sorted(PUBLIC.keys() - MADE_BY_US))
def test_its_arguments_are_documented(name):
    documented = re.findall(r"^    (\w+): \S", inspect.getdoc(PUBLIC[name]), re.MULTILINE)
    parameters = set(inspect.signature(PUBLIC[name]).parameters) - {"self"}
    if "read_options" in parameters:
        parameters = parameters - {"read_options"} | set(READ_OPTIONS)
    assert sorted(documented) == sorted(parameters)


def test_help_opens_with_a_signature_of_only_names_and_defaults():
    def is_plain(thing):
        signature = inspect.signature(thing)
        annotations = [signature.return_annotation, *(each.annotation for each in signature.parameters.values())]
        return all(each is signature.empty for each in annotations)

    called = {name: thing for name, thing in PUBLIC.items() if name not in MADE_BY_US}
    assert [name for name, thing in called.items() if not is_plain(thing)] == []
    shown = "".join(pydoc.render_doc(mm.convert, renderer=pydoc.plaintext).split())
    assert "convert(source,out,*,dtype=None,like=None," in shown[:150]
    assert typing.get_type_hints(mm.convert)["return"] is mm.Matrix
