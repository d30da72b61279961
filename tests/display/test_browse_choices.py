"""The kernel's end of the browser's menus, its clipboard and its opening at a cell, against pandas."""

import csv
import io
import json
import threading
import tracemalloc
from types import SimpleNamespace

import IPython
import numpy as np
import pandas as pd
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix

ROWS, ODD = 300, 'it\'s "odd" \\ {x}\t</script>'
KINDS = ["a10", "a2", "'); import os #", "None", "é\n"]


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    """Those of the notebook."""
    shell = SimpleNamespace(kernel=None, user_ns={}, execution_count=1)
    monkeypatch.setattr(IPython, "get_ipython", lambda: shell)
    return shell.user_ns


@pytest.fixture
def browse():
    opened = []
    yield lambda matrix, *cell: opened.append(Page(matrix.browse(*cell))) or opened[-1]
    for page in opened:
        page.widget.close()


class Page:
    """Asks as the JavaScript does."""

    def __init__(self, widget):
        self.widget = widget

    def ask(self, name, **arguments):
        self.widget.send = (sent := []).append
        self.widget._handle_custom_msg({"id": "1", "name": name, "arguments": arguments}, [])
        json.dumps(self.widget.shown, allow_nan=False)
        reply = json.loads(json.dumps(sent[0], allow_nan=False))
        return reply.get("answer", reply)

    def arrange(self, name, **arguments):
        answer = self.ask(name, **arguments)
        while "doing" in answer:
            answer = self.ask("wait")
        return answer.get("error")

    def cells(self):
        return self.ask("page", top=0, bottom=200, left=0, right=99)

    def rows(self, matrix):
        """The numbers of the view's rows, once the cells on screen and the result of the Python are seen to agree."""
        *statements, expression = self.widget.code.replace("\n    ", "").replace("\n)", ")").split("\n")
        exec("\n".join(statements), scope := {"m": matrix})
        made, view, cells = eval(expression, scope), self.widget.view, self.cells()
        pd.testing.assert_frame_equal(made.to_pandas(), view.to_pandas())
        assert cells["numbers"] == made.row_numbers()[:200].tolist()
        assert [column["key"] for column in cells["columns"]] == made.head().columns.tolist()
        assert (self.widget.shown["code"], self.widget.shown["rows"]) == (self.widget.code, len(made))
        return view.row_numbers().tolist()


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            ODD: random.choice([-np.inf, -1.5, 0.1, 2, 1500, np.inf], ROWS),
            "at": pd.Timestamp("2024", tz="Europe/Oslo") + pd.to_timedelta(random.integers(0, 900, ROWS), "h"),
            "class": pd.Categorical(random.choice(KINDS, ROWS)),
            "big": pd.array(2**60 + random.integers(0, 9, ROWS), "Int64"),
            "took": pd.to_timedelta(random.integers(0, 300, ROWS), "s"),
            "note": random.choice(["x", "y z", "=1"], ROWS),
            "7": random.integers(0, 50, ROWS),
        }
    )
    frame = frame.mask(random.random(frame.shape) < 0.1).set_axis(pd.Index(random.permutation(ROWS) + 9, name="id"))
    matrix = mm.convert(frame, tmp_path_factory.mktemp("choices") / "t.npy", side_columns=["note", "big"])
    return matrix.assign(twice=lambda r: 2 * r["7"]), frame.assign(twice=2 * frame["7"]).reset_index()


@pytest.mark.parametrize(
    ("column", "form", "test"),
    [
        (ODD, {"low": "0.1", "high": " 1,500 "}, lambda it: (it >= 0.1) & (it < 1500)),
        (ODD, {"low": "-inf", "high": "inf"}, lambda it: it < np.inf),
        (
            "at",
            {"low": "2024-01-09 06:00", "high": "2024-02"},
            lambda it: (it >= "2024-01-09 06:00") & (it < "2024-02"),
        ),
        ("class", {"categories": [*KINDS[2:], None]}, lambda it: ~it.isin(KINDS[:2])),
        ("big", {"high": str(2**60 + 3)}, lambda it: it < 2**60 + 3),
        ("took", {"low": "90s", "high": "0 days 00:04:00"}, lambda it: it.dt.total_seconds().between(90, 239)),
        ("note", {"text": "y z"}, lambda it: it == "y z"),
        ("id", {"low": "200"}, lambda it: it >= 200),
        ("twice", {"low": "1e9"}, lambda it: it >= 1e9),
        *((name, {"missing": True}, pd.isna) for name in ("7", "at", "big", "took", "note")),
    ],
)
def test_a_filter_gives_the_rows_of_pandas_and_so_does_its_form_again(browse, table, column, form, test):
    (matrix, frame), page = table, browse(table[0])
    expected = np.flatnonzero(test(frame[column]).fillna(False)).tolist()
    assert page.arrange("filter", column=column, form=form) is None
    assert page.rows(matrix) == expected
    filled, (chip,) = page.ask("menu", column=column)["filter"], page.widget.shown["chips"]
    assert chip["text"].isprintable()
    page.arrange(chip["undo"], **chip["arguments"])
    assert len(page.widget.view) == ROWS
    page.arrange("filter", column=column, form=filled)
    assert page.rows(matrix) == expected


@pytest.mark.parametrize("column", [ODD, "at", "big", "took", "note", "id", "twice"])
def test_a_sort_of_filtered_rows_by_a_hidden_column(browse, table, column):
    (matrix, frame), page = table, browse(table[0])
    page.arrange("sort", column=column, is_descending=True)
    page.arrange("filter", column="7", form={"high": "40"})
    for hidden in ("7", column)[: 1 + page.ask("menu", column=column)["canHide"]]:
        page.arrange("hide", column=hidden)
        assert hidden not in page.widget.view.head()
    expected = frame[frame["7"] < 40].sort_values(column, ascending=False, kind="stable")
    assert page.rows(matrix) == expected.index.tolist()
    for chip in page.widget.shown["chips"]:
        page.arrange(chip["undo"], **chip["arguments"])
    assert (page.rows(matrix), page.widget.view.columns) == (list(range(ROWS)), matrix.columns)


def test_side_and_assigned_columns_keep_their_places_until_one_is_left(browse, table):
    (matrix, frame), page = table, browse(table[0])
    names = frame.columns.drop("id").tolist()
    for hidden in ["class", ODD, "twice", "7", "at", "note", "took"]:
        assert [column["key"] for column in page.cells()["columns"]] == names
        page.arrange("hide", column=hidden)
        names.remove(hidden)
    assert page.widget.shown["chips"][-1]["text"] == "2 more hidden"
    assert not page.ask("menu", column="big")["canHide"]
    assert "last column" in page.arrange("hide", column="big")
    assert len(page.rows(matrix)) == ROWS


@pytest.mark.parametrize(
    ("column", "text"),
    [("7", "1,5"), ("7", "nan"), ("7", "os.getcwd()"), ("at", "soon"), ("at", "NaT"), ("took", "90")],
)
def test_a_bound_that_cannot_be_read_changes_nothing(browse, table, column, text):
    page = browse(table[0])
    assert page.arrange("filter", column=column, form={"low": text}).startswith(f"{text!r} is not a")
    assert page.widget.shown["chips"] == []


def test_booleans_are_filtered_as_they_are_shown(browse, tmp_path):
    np.save(tmp_path / "m.npy", [[False], [True]])
    page = browse(matrix := mm.open(tmp_path / "m.npy"))
    assert page.arrange("filter", column="0", form={"low": page.cells()["columns"][0]["cells"][1]}) is None
    assert page.rows(matrix) == [1]


def test_no_rows_are_left(browse, table):
    page = browse(table[0])
    page.arrange("filter", column="7", form={"low": "99"})
    assert page.arrange("sort", column="note") is None
    assert page.rows(table[0]) == []
    assert page.ask("find_row", text="1", start=0) == page.ask("find_label", text="z", start=0)


def test_many_categories_are_listed_in_order_and_searched(browse, tmp_path):
    texts = [f"k{number}" for number in range(900, 0, -1)]
    frame = pd.DataFrame({"kind": pd.Categorical(texts, texts)})
    page = browse(mm.convert(frame, tmp_path / "m.npy"))
    menu = page.ask("menu", column="kind")
    assert ([text for text, _ in menu["categories"]], menu["hasMore"]) == (texts[::-1][:200], True)
    found = page.ask("categories", column="kind", search="K90")
    assert found == {"categories": [["k90", "k90"], ["k900", "k900"]], "hasMore": False}


def test_categories_that_look_alike_are_listed_apart(browse, tmp_path):
    texts = ("Lima", "Lima ", "", "Z\xfcrich", "Zu\u0308rich")
    page = browse(write_matrix(tmp_path / "m.npy", np.zeros((1, 1)), ["city"], categories={"city": texts}))
    listed = dict(page.ask("menu", column="city")["categories"])
    assert [listed[text] for text in texts] == ["Lima", "'Lima '", "''", "Z\xfcrich", r"'Zu\u0308rich'"]


def test_the_python_names_the_variable_and_never_another_matrix(browse, table, variables):
    matrix, page = table[0], browse(table[0])
    page.arrange("hide", column="7")
    variables.update(m=matrix.select(slice(3)), _=matrix)
    assert page.widget.code == "# m1 is the matrix that you are browsing\nm1.select(exclude=['7'])"
    variables.update(trips=matrix)
    assert page.widget.code == "trips.select(exclude=['7'])"


def test_a_sort_takes_one_scan_in_bounded_memory_and_another_for_more(browse, tmp_path, configure):
    values, read = np.random.default_rng(0).permutation(1_000_000).astype(np.float32), []
    matrix = write_matrix(tmp_path / "m.npy", values[:, np.newaxis]).assign(x=lambda r: read.append(len(r)) or r["0"])
    page = browse(matrix)
    configure(first_sorted_rows=1000, labels_at_a_time=8000, cores=2)
    page.arrange("sort", column="0")  # the first one imports
    read.clear()
    tracemalloc.start()
    page.arrange("sort", column="x")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (sum(read), page.widget.shown["passingRows"]) == (len(values), len(values))
    assert peak < values.nbytes / 2
    order = page.widget.shown["order"]
    page.arrange("sort_more")
    assert (page.rows(matrix), page.widget.shown["order"]) == (np.argsort(values)[:4000].tolist(), order)


@pytest.mark.parametrize("ending", ["stop", "close", "finish"])
@pytest.mark.parametrize(("name", "arguments"), [("sort", {}), ("filter", {"form": {"low": "0"}})])
def test_a_scan_reports_its_progress_while_the_grid_works(browse, tmp_path, configure, name, arguments, ending):
    gate, runs = threading.Event(), []

    def slow(rows):
        runs.append(len(rows))
        assert rows["0"][0] < 40_000 or gate.wait(60)
        return -rows["0"]

    gate.set()
    matrix = write_matrix(tmp_path / "m.npy", np.arange(80_000.0).reshape(-1, 1)).assign(x=slow)
    page = browse(matrix)
    configure(labels_at_a_time=800, scan_bytes=800 * 16, search_seconds=0.001, cores=2)
    gate.clear()
    runs.clear()
    answer = page.ask(name, column="x", **arguments)
    while answer["progress"] < 0.4:
        answer = page.ask("wait")
    assert (answer["doing"], page.cells()["numbers"][0]) == (f"{name.title()}ing", 0)
    assert "doing" in page.ask("hide", column="0")
    task = page.widget._arrangement._scan.task
    {"stop": lambda: page.ask("stop"), "close": page.widget.close, "finish": list}[ending]()
    gate.set()
    task.wait()
    assert page.ask("wait") == {}
    assert (sum(runs) >= 80_000, len(page.widget.shown["chips"]) == 2) == (ending == "finish",) * 2


def test_a_failed_scan_says_why_and_leaves_the_view(browse, tmp_path):
    np.save(tmp_path / "m.npy", [[1j], [2j]])
    page = browse(mm.open(tmp_path / "m.npy"))
    assert "complex" in page.arrange("sort", column="0")
    assert (page.ask("wait"), page.widget.shown["chips"]) == ({}, [])


def test_copied_text_stays_text_and_whole(browse, tmp_path):
    texts = ["=1+1", " @a", "-x", "007", 'a\t"b"\n=c', "<b>" + "long" * 99]
    frame = pd.DataFrame({"+note": texts, "kind": pd.Categorical(texts), "x": [-1.5, -np.inf, np.nan, 0.1, 2, 3]})
    frame = frame.assign(big=2**60 + 1).set_axis(pd.Index(texts, name="=id"))
    page = browse(mm.convert(frame, tmp_path / "m.npy", side_columns=["+note", "big"]))
    copy = page.ask("copy", top=0, bottom=6, left=0, right=4, with_names=True)
    header, *lines = csv.reader(io.StringIO(copy["text/plain"]), delimiter="\t")
    assert header == ["'=id", "'+note", "kind", "x", "big"]
    safe, numbers = ["'=1+1", "' @a", "'-x", *texts[3:]], ["-1.5", "'-inf", "", "0.1", "2", "3"]
    assert lines == [[text] * 3 + [number, str(2**60 + 1)] for text, number in zip(safe, numbers, strict=True)]
    assert "<b>" not in copy["text/html"]
    cells = page.ask("copy", top=3, bottom=4, left=1, right=4, with_names=False)["text/html"].split("<td")[1:]
    assert [("mso-number-format" in cell, cell.split(">")[1][:3]) for cell in cells] == [
        (True, "007"),
        (False, "0.1"),
        (True, "115"),
    ]


def test_opening_at_a_cell(browse, table):
    view = table[0].select([70, 5, 250, 9])
    for cell, start in [
        ((250, "note"), {"row": 2, "column": 5}),
        ((-1, 2), {"row": 3, "column": 6}),
        ((None, "at.hour"), {"column": 1}),
        ((np.int64(5), "id"), {"row": 1}),
    ]:
        assert browse(view, *cell).widget.about["start"] == start
    for matrix, row in (view, 0), (view, -5), (table[0], ROWS), (view.select([]), 0):
        with pytest.raises(IndexError, match=f"no row {row} among"):
            matrix.browse(row)
    with pytest.raises(KeyError, match="did you mean 'note'"):
        view.browse(column="notes")
    with pytest.raises(TypeError, match="row"):
        view.browse("note")
