"""The kernel's end of the browser. tests/jupyterlab has the other."""

import json
import sys
from types import SimpleNamespace

import IPython
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix
from tests.store.stores import STORES


@pytest.fixture
def kernel_is_running(monkeypatch):
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))


@pytest.fixture
def ask(kernel_is_running):
    """Sends the grid's message, and gives the answer as the page would get it."""

    def ask(matrix, name, **arguments):
        widget, sent = matrix.browse(), []
        widget.send = sent.append
        widget._handle_custom_msg({"id": "1", "name": name, "arguments": arguments}, [])
        widget.close()
        reply = json.loads(json.dumps(sent[0], allow_nan=False))
        return reply.get("answer", reply)

    return ask


def page(ask, matrix, top=0, bottom=99, left=0, right=99):
    return ask(matrix, "page", top=top, bottom=bottom, left=left, right=right)


def find(ask, matrix, what, text, start=0):
    return ask(matrix, f"find_{what}", text=text, start=start)


@pytest.mark.parametrize("store", ["our gzip hdf5", "fortran npy", "big-endian npy", "csv", "mixed parts"])
def test_a_page_of_a_view_has_every_digit_and_the_true_numbers(ask, tmp_path, store):
    values = np.random.default_rng(0).normal(size=(300, 4))
    kept = np.flatnonzero(values[:, 0] > 0)
    view = STORES[store](tmp_path, values).filter({"0": slice(0, None)}).select(columns=[3, 1, 2])
    shown = page(ask, view, 20, 30, 1, 3)
    assert (shown["numbers"], shown["labels"]) == (kept[20:30].tolist(), None)
    assert [column["name"] for column in shown["columns"]] == ["1", "2"]
    cells = [list(map(float, column["cells"])) for column in shown["columns"]]
    assert cells == values[kept[20:30], 1:3].T.tolist()


def test_a_page_computes_only_its_own_cells_of_assigned_columns(kernel_is_running, tmp_path):
    calls, matrix = [], write_matrix(tmp_path / "m.npy", np.arange(9000, dtype=np.float32).reshape(-1, 1), ["x"])
    view = matrix.assign(
        half=lambda r: calls.append(len(r)) or r["x"] / 2,
        day=lambda r: np.datetime64("1970-01-01") + r["x"].astype("m8[D]"),
    )
    widget = view.browse()
    calls.clear()
    widget.send = (sent := []).append
    arguments = {"top": 3, "bottom": 5, "left": 0, "right": 9}
    widget._handle_custom_msg({"id": "1", "name": "page", "arguments": arguments}, [])
    widget.close()
    cells = [[cell[:10] for cell in column["cells"]] for column in sent[0]["answer"]["columns"]]
    assert (cells, calls) == ([["3", "4"], ["1.5", "2"], ["1970-01-04", "1970-01-05"]], [2])


def test_cells_as_text(ask, tmp_path):
    values = np.float32([[0.1, 1], [np.nan, np.nan], [-np.inf, 0]])
    labels, kinds = ["a", "\x1b", "c"], {"kind": ("NaN", "<b>")}
    matrix = write_matrix(tmp_path / "m.npy", values, ["x\n", "kind"], index=labels, categories=kinds)
    shown = page(ask, matrix.join(pd.Series([0.1, 2, 3], labels, name="wide")))
    assert shown["labels"] == ["a", "\\x1b", "c"]
    assert shown["columns"] == [
        {"key": "x\n", "name": "x\\n", "isText": False, "cells": ["0.1", None, "-inf"]},
        {"key": "kind", "name": "kind", "isText": True, "cells": ["<b>", None, "NaN"]},
        {"key": "wide", "name": "wide", "isText": False, "cells": ["0.1", "2", "3"]},
    ]


@pytest.mark.parametrize(("value", "text"), [(2**64 - 1, str(2**64 - 1)), (True, "True"), (1j, "1j")])
def test_other_dtypes(ask, tmp_path, value, text):
    np.save(tmp_path / "m.npy", np.array([[value]]))
    assert page(ask, mm.open(tmp_path / "m.npy"))["columns"][0]["cells"] == [text]


@pytest.mark.parametrize("rows", [slice(5, None, 10), slice(95, None, -10), [25, 5, 95, 45], [5, 45, 95]])
@pytest.mark.parametrize("is_joined", [False, True])
def test_a_row_is_found_by_its_true_number(ask, tmp_path, rows, is_joined):
    view = write_matrix(tmp_path / "m.npy", np.arange(100.0)[:, np.newaxis]).select(rows)
    view = view.join(pd.Series(np.zeros(len(view)), name="more")) if is_joined else view
    assert view[find(ask, view, "row", " 45")["row"], 0] == 45
    assert find(ask, view, "row", "-1")["row"] == len(view) - 1
    assert "not a row's number" in find(ask, view, "row", "4.5")["note"]
    absent = find(ask, view, "row", "1,000")
    assert "1,000" in absent["note"]
    assert rows == [25, 5, 95, 45] or view[absent["row"], 0] == 95


@pytest.mark.parametrize(
    ("labels", "text"),
    [
        (["a", "b", "7", "c", "7"], "7"),
        ([1, 2, 2**60 + 1, 2**60, 2**60 + 1], str(2**60 + 1)),
        (np.array(["2024-01-31", "NaT", "2024-02-03", "2024-03", "2024-02-01"], "M8[us]"), "2024-02"),
    ],
)
def test_a_label_is_found_in_steps_and_again(ask, tmp_path, configure, labels, text):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((5, 1)), ["index"], index=labels)
    configure(labels_at_a_time=2)
    assert find(ask, matrix, "label", text) == {"row": 2, "again": 3}
    assert find(ask, matrix, "label", text, 3)["row"] == 4
    assert find(ask, matrix, "label", text, 5)["noteAgain"].startswith("No later row")
    assert "'z'" in find(ask, matrix, "label", "z")["note"]
    configure(search_seconds=0)
    assert find(ask, matrix, "label", text) == {"resume": 2}


def test_the_very_name_is_the_first_match(ask, tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((1, 3)), ["wage", "x", "Age"])
    assert [find(ask, matrix, "column", "age", turn)["column"] for turn in range(3)] == [2, 0, 2]
    assert find(ask, matrix, "column", "y") == {"note": "No column's name contains 'y'."}


def test_an_error_reaches_the_page(ask, tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((1, 3)))
    assert "no row labels" in find(ask, matrix, "label", "a")["error"]


def test_without_a_kernel_it_is_the_summary(tmp_path):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((2, 3)))
    reason, summary = repr(matrix.browse()).split("\n\n", 1)
    assert ("only in a notebook with a kernel" in reason, summary) == (True, repr(matrix))


@pytest.mark.usefixtures("kernel_is_running")
def test_without_the_extra_or_any_cells_it_is_the_summary(tmp_path, monkeypatch):
    matrix = write_matrix(tmp_path / "m.npy", np.zeros((2, 3)))
    assert "no cells to browse" in repr(matrix.select([]).browse())
    monkeypatch.setitem(sys.modules, "anywidget", None)
    html = matrix.browse()._repr_html_()
    assert "pip install &quot;.[notebook]&quot;" in html
    assert html.endswith(matrix._repr_html_())


def test_the_summary_of_a_view_has_the_true_numbers(tmp_path):
    view = write_matrix(tmp_path / "m.npy", np.zeros((100, 1))).select([71, 38])
    assert [line.split()[0] for line in repr(view).splitlines()[4:6]] == ["71", "38"]
    assert view.head().index.tolist() == [71, 38]
