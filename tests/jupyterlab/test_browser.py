"""`browse()` in a real JupyterLab: make test-browser"""

import time

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import mmapmatrix as mm
from tests.jupyterlab.lab import PATIENCE_SECONDS
from tests.matrices import write_matrix

ROWS, HUGE_ROWS = 5000, 25_000_000_000
KINDS = ("<b>cat</b>", "$x^2$", "NaN")
NAMES = ["level", "<i>kind</i>", *(f"sensor {at}" for at in range(60))]
TIMES = np.datetime64("2024-01-01T00:00:00") + np.arange(ROWS).astype("m8[h]")
VALUES = np.random.default_rng(0).normal(size=(ROWS, len(NAMES))).astype("float32")
VALUES[:, 1] = np.arange(ROWS) % 3
VALUES[1, :2] = np.nan
READINGS = "mm.open('readings.npy')"
TRIPS = pd.DataFrame(
    {
        "id": [f"T{row * 7919:08x}" for row in range(200)],
        "pickup": pd.date_range("2024-01-01", periods=200, freq="7h"),
        "fare": np.arange(200) * 37 % 200 / 4,
        "card": 2**60 + np.arange(200),
        "note": ["=1+1", "007", *(f"note {row}" for row in range(2, 200))],
    }
)
CUT_SHORT = """cells => cells.filter(cell => {
  const text = document.createRange(), style = getComputedStyle(cell);
  text.selectNodeContents(cell);
  const padding = ["paddingLeft", "paddingRight", "borderRightWidth"].map(side => parseFloat(style[side]));
  return text.getBoundingClientRect().width > padding.reduce((room, side) => room - side, cell.offsetWidth);
}).map(cell => cell.textContent)"""
LATE_MENU = """
import os, time
def late_menu(column, menu=browser._arrangement.menu):
    while not os.path.exists("go on"):
        time.sleep(0.05)
    return menu(column)
browser._arrangement.menu = late_menu
"""


@pytest.fixture(scope="module", autouse=True)
def files(folder):
    write_matrix(folder / "readings.npy", VALUES, NAMES, index=TIMES, categories={NAMES[1]: KINDS})
    huge = np.lib.format.open_memmap(folder / "huge.npy", "w+", "int64", (HUGE_ROWS, 5))
    huge[-1], huge[12_345_678_901] = 2**63 - 1 - np.arange(5), 7
    np.save(folder / "wide.npy", np.arange(3_000_000, dtype="int32").reshape(3, -1))
    mm.convert(TRIPS, folder / "trips.npy")
    yield
    (folder / "huge.npy").unlink()


def checked_rows(notebook):
    """The numbers of the rows on screen, whose every cell is compared with the matrix."""
    (_, _, *names), *lines = notebook.lines()
    numbers = [int(line[0].replace(",", "")) for line in lines]
    for number, (_, label, *cells) in zip(numbers, lines, strict=True):
        assert np.datetime64(label) == TIMES[number]
        for name, cell in zip(names, cells, strict=True):
            value = VALUES[number, NAMES.index(name)]
            if name == NAMES[1] and not np.isnan(value):
                assert cell == KINDS[int(value)]
            else:
                np.testing.assert_equal(np.float32(cell), value)
    return numbers


def drag_to_the_end(notebook, bar):
    thumb = notebook.output.locator(f"{bar} .mm-thumb")
    thumb.hover()
    notebook.page.mouse.down()
    notebook.page.mouse.move(1279, 899, steps=5)
    notebook.page.mouse.up()


def test_the_cells_are_the_matrixs_and_text_stays_text(notebook):
    assert notebook.browse(READINGS)[0][:4] == ["row", "label", "level", "<i>kind</i>"]
    assert checked_rows(notebook) == list(range(16))
    assert notebook.grid.locator("b, i, mjx-container").count() == 0
    assert notebook.grid.locator(".mm-missing").count() == 2  # the category "NaN" is not one
    expect(notebook.output.locator(".mm-stand-in")).to_be_hidden()


def test_the_wheel_and_the_keys_move_by_exact_steps(notebook):
    notebook.browse(READINGS)
    notebook.grid.get_by_role("gridcell").first.click()
    notebook.page.mouse.wheel(0, 22 * 100)
    expect(notebook.grid.get_by_role("rowheader").first).to_have_text("100")
    assert checked_rows(notebook)[0] == 100
    for key, row, column in [
        ("ArrowDown", "1", "level: missing"),
        ("PageDown", "17", "level"),
        ("ArrowRight", "17", "<i>kind</i>: NaN"),
        ("Control+End", "4,999", "sensor 59"),
        ("ArrowUp", "4,998", "sensor 59"),
        ("Home", "4,998", "level"),
    ]:
        notebook.page.keyboard.press(key)
        expect(notebook.status).to_contain_text(f"Row {row} (")
        expect(notebook.status).to_contain_text(column)
        expect(notebook.grid.get_by_role("gridcell", selected=True)).to_be_in_viewport(ratio=0.99)
        assert int(row.replace(",", "")) in checked_rows(notebook)


def test_going_to_a_label_and_a_column_of_a_view(notebook):
    notebook.browse(f"{READINGS}.select(slice(None, None, -2))")
    assert checked_rows(notebook)[:2] == [4999, 4997]
    notebook.search("Go to label", "2024-03-01 05:00")
    expect(notebook.status).to_contain_text("Row 1,445 (2024-03-01T05:00:00), level")
    notebook.search("Find column", "SENSOR 4")
    expect(notebook.status).to_contain_text("Match 1 of 11")
    notebook.page.keyboard.press("Enter")
    expect(notebook.grid.locator(".mm-header .mm-current")).to_have_text("sensor 40")
    assert 1445 in checked_rows(notebook)
    notebook.search("Go to label", "1999")
    expect(notebook.status).to_have_text("No row has the label '1999'.")


def test_the_last_of_25_billion_rows(notebook):
    notebook.browse("mm.open('huge.npy')")
    drag_to_the_end(notebook, ".mm-vertical")
    assert notebook.lines()[-1] == ["24,999,999,999", *(str(2**63 - 1 - at) for at in range(5))]
    notebook.search("Go to row", "12,345,678,901")
    expect(notebook.status).to_have_text("Row 12,345,678,901, 0: 7")
    assert [line for line in notebook.lines() if line[1] == "7"] == [["12,345,678,901", *"77777"]]


def test_the_last_of_a_million_columns(notebook):
    notebook.browse("mm.open('wide.npy')")
    drag_to_the_end(notebook, ".mm-horizontal")
    assert [line[-1] for line in notebook.lines()] == ["999999", "999999", "1999999", "2999999"]
    expect(notebook.grid.get_by_role("gridcell").last).to_be_in_viewport(ratio=0.99)


def test_a_long_search_shows_its_progress_and_stops(notebook):
    slow = "from mmapmatrix._inspect.browser import grid; usual = grid.config"
    slow += "; grid.config = lambda: usual()._replace(labels_at_a_time=1, search_seconds=0)"
    notebook.run(f"{slow}; import mmapmatrix as mm; {READINGS}.browse()")
    notebook.lines()
    notebook.search("Go to label", "2024-01-01 20:00")
    expect(notebook.status).to_contain_text("Row 20 (")
    notebook.search("Go to label", "1999")
    expect(notebook.output.get_by_role("progressbar")).to_be_visible()
    notebook.page.keyboard.press("Escape")
    expect(notebook.status).to_have_text("The search was stopped.")
    notebook.run("grid.config = usual")


def test_a_late_answer_ends_the_note_on_waiting(notebook, folder):
    notebook.browse(READINGS)
    notebook.evaluate(f"exec({LATE_MENU!r}, globals())")
    notebook.grid.get_by_role("columnheader", name="level").click()
    expect(notebook.status).to_contain_text("Waiting for the kernel")
    (folder / "go on").touch()
    expect(notebook.menu).to_be_visible()
    expect(notebook.status).to_contain_text("Row 0 (")


def test_it_opens_at_a_cell_and_the_boxes_keep_their_labels(notebook):
    notebook.browse(READINGS, "3000, 'sensor 50'")
    expect(notebook.status).to_contain_text(f"Row 3,000 (2024-05-05T00:00:00), sensor 50: {VALUES[3000, 52]!s}")
    expect(notebook.grid.get_by_role("gridcell", selected=True)).to_be_in_viewport(ratio=0.99)
    assert checked_rows(notebook)[8] == 3000
    for purpose in ("Go to row", "Go to label", "Find column"):
        notebook.output.get_by_label(purpose).fill("1")
        expect(notebook.output.get_by_text(purpose)).to_be_visible()


def test_the_menus_filter_sort_and_hide_and_the_python_gives_that_view(notebook):
    notebook.browse(READINGS)
    menu = notebook.open_menu("level")
    menu.get_by_label("At least").fill("1,5")
    menu.get_by_role("button", name="Filter").click()
    expect(menu.get_by_role("alert")).to_contain_text("'1,5' is not a number")
    menu.get_by_label("At least").fill("1.5")
    menu.get_by_label("Below").fill("3")
    menu.get_by_role("button", name="Filter").click()
    notebook.lines_after(*(chips := ["1.5 ≤ level < 3"]))
    kept = np.flatnonzero((VALUES[:, 0] >= 1.5) & (VALUES[:, 0] < 3))
    assert checked_rows(notebook) == kept[:16].tolist()

    menu = notebook.open_menu(NAMES[1])
    menu.get_by_label(KINDS[0]).check()
    menu.get_by_label(KINDS[1]).check()
    assert menu.locator("b, mjx-container").count() == 0
    menu.get_by_role("button", name="Filter").click()
    notebook.lines_after(*(chips := [*chips, "<i>kind</i> is '<b>cat</b>' or '$x^2$'"]))
    notebook.open_menu("sensor 0").get_by_role("button", name="Sort largest first").click()
    notebook.lines_after(*(chips := [*chips, "sorted by sensor 0, descending"]))
    notebook.open_menu("level").get_by_role("button", name="Hide column").click()
    assert notebook.lines_after(*chips, "level hidden")[0][2:4] == NAMES[1:3]
    kept = kept[VALUES[kept, 1] < 2]
    kept = kept[np.argsort(-VALUES[kept, 2])].tolist()
    assert checked_rows(notebook) == kept[:16]
    expect(notebook.grid.locator("[aria-sort=descending]")).to_have_text("sensor 0")

    notebook.output.get_by_role("button", name="Copy Python").click()
    expect(notebook.status).to_have_text("Copied the Python.")
    for view in ("browser.view", f"eval({notebook.clipboard()!r})"):
        assert notebook.evaluate(f"[{view}.row_numbers().tolist(), {view}.columns]") == [kept, NAMES[1:]]

    notebook.output.get_by_label(f"Undo: {chips[2]}").click()
    notebook.lines_after(*chips[:2], "level hidden")
    assert checked_rows(notebook) == sorted(kept)[:16]
    notebook.output.get_by_role("button", name="Undo all").click()
    assert notebook.lines_after()[0][2] == "level"
    assert checked_rows(notebook) == list(range(16))


def test_side_and_assigned_columns_stand_in_their_place_and_have_menus(notebook):
    header, first, *_ = notebook.browse("mm.open('trips.npy').assign(tip=lambda r: r['fare'] / 2)")
    assert header == ["row", *TRIPS, "tip"]
    assert first == ["0", "T00000000", "2024-01-01T00:00:00", "0", str(2**60), "=1+1", "0"]
    assert notebook.grid.locator(".mm-line > div").evaluate_all(CUT_SHORT) == []
    notebook.grid.get_by_role("rowheader").first.click()
    notebook.page.keyboard.press("Shift+ArrowDown")
    notebook.page.keyboard.press("Control+c")
    expect(notebook.status).to_have_text("Copied 10 cells.")
    assert [line.split("\t")[3] for line in notebook.clipboard().splitlines()] == ["'=1+1", "007"]

    menu = notebook.open_menu("pickup")
    menu.get_by_label("From").fill("2024-01-10")
    menu.get_by_label("Before").fill("2024-02")
    menu.get_by_role("button", name="Filter").click()
    notebook.lines_after(*(chips := ["2024-01-10 ≤ pickup < 2024-02"]))
    notebook.open_menu("tip").get_by_role("button", name="Sort largest first").click()
    notebook.lines_after(*(chips := [*chips, "sorted by tip, descending"]))
    notebook.open_menu("note").get_by_role("button", name="Hide column").click()
    header, *lines = notebook.lines_after(*chips, "note hidden")
    kept = TRIPS.query("'2024-01-10' <= pickup < '2024-02-01'").sort_values("fare", ascending=False)
    assert header[2:] == ["pickup", "fare", "card", "tip"]
    assert [(line[1], int(line[4]), 2 * float(line[5])) for line in lines] == list(
        kept[["id", "card", "fare"]].head(16).itertuples(index=False)
    )
    assert notebook.evaluate("eval(browser.code).row_numbers().tolist()") == kept.index.tolist()


def test_the_keyboard_alone_sorts_filters_and_leaves_an_empty_view(notebook):
    def press(*keys):
        for key in keys:
            notebook.page.keyboard.press(key)

    def open_menu(*keys):
        press(*keys, "Enter")
        expect(notebook.menu).to_be_visible()

    notebook.browse(READINGS)
    notebook.output.get_by_label("Find column").focus()
    open_menu("Tab")
    press("Escape")
    expect(notebook.grid).to_be_focused()
    open_menu()
    press("Enter")
    notebook.lines_after(sort := "sorted by level, ascending")
    assert checked_rows(notebook) == np.argsort(VALUES[:, 0])[:16].tolist()
    open_menu("Tab")  # the labels' header
    press("ArrowDown", "ArrowDown", *"2030", "Enter")
    assert len(notebook.lines_after("index ≥ 2030", sort)) == 1
    expect(notebook.grid).to_contain_text("No row passes the filters.")
    open_menu("Tab")
    press("ArrowDown", "ArrowDown", "Control+a", *"2024-07", "Enter")
    notebook.lines_after("index ≥ 2024-07", sort)
    late = np.flatnonzero(np.datetime64("2024-07") <= TIMES)
    assert checked_rows(notebook) == late[np.argsort(VALUES[late, 0])][:16].tolist()


def test_a_sort_of_25_billion_rows_shows_its_progress_and_stops(notebook):
    first = notebook.browse("mm.open('huge.npy')")
    notebook.open_menu("0").get_by_role("button", name="Sort largest first").click()
    expect(notebook.status).to_contain_text("Sorting: ")
    expect(notebook.output.get_by_role("progressbar")).to_be_visible()
    notebook.output.get_by_role("button", name="Stop").click()
    expect(notebook.status).to_have_text("Stopped. The rows are as they were.")
    assert notebook.lines_after() == first
    deadline = time.monotonic() + PATIENCE_SECONDS
    while notebook.evaluate("mm._base.threads.running_tasks()"):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_scrolling_past_the_sorted_rows_sorts_more(notebook):
    few = "from mmapmatrix._inspect.browser import arrangement; usual = arrangement.config"
    notebook.run(f"{few}; arrangement.config = lambda: usual()._replace(first_sorted_rows=100)")
    notebook.browse(READINGS)
    notebook.open_menu("level").get_by_role("button", name="Sort smallest first").click()
    notebook.lines_after("sorted by level, ascending")
    order, more = np.argsort(VALUES[:, 0]).tolist(), notebook.output.locator(".mm-more")
    expect(more).to_contain_text("the first 100 of 5,000 sorted rows")
    notebook.page.keyboard.press("Control+ArrowDown")
    notebook.page.keyboard.press("ArrowDown")
    expect(more).to_contain_text("the first 400 of")
    assert checked_rows(notebook) == order[84:100]
    notebook.page.keyboard.press("PageDown")
    assert checked_rows(notebook) == order[100:116]
    more.get_by_role("button").click()
    expect(more).to_contain_text("the first 1,600 of")
    more.get_by_role("button").click()
    expect(more).to_be_hidden()
    drag_to_the_end(notebook, ".mm-vertical")
    assert checked_rows(notebook) == order[-16:]
    notebook.run("arrangement.config = usual")


def test_a_range_is_selected_and_copied(notebook):
    def cell(row, column):
        return notebook.grid.get_by_role("row").nth(row + 1).get_by_role("gridcell").nth(column)

    def expected(rows):
        return [f"{KINDS[row % 3]}\t{VALUES[row, 2]!s}" for row in rows]

    notebook.browse(READINGS)
    cell(4, 2).drag_to(cell(2, 1))
    expect(notebook.status).to_have_text("3 rows × 2 columns selected")
    assert notebook.grid.get_by_role("gridcell", selected=True).count() == 6
    notebook.page.keyboard.press("Control+c")
    expect(notebook.status).to_have_text("Copied 6 cells.")
    assert notebook.clipboard().splitlines() == expected(range(2, 5))
    assert "&lt;b&gt;cat" in notebook.clipboard("text/html")

    notebook.page.keyboard.press("Shift+Control+ArrowDown")  # far beyond the cells that have come
    notebook.page.evaluate("navigator.clipboard.write = null")  # as where the server is reached by plain HTTP
    notebook.output.get_by_role("button", name="Copy with names").click()
    expect(notebook.status).to_have_text("Copied 9,992 cells.")
    notebook.page.evaluate("delete navigator.clipboard.write")
    header, *lines = notebook.clipboard().splitlines()
    assert header == "index\t<i>kind</i>\tsensor 0"
    assert lines == [f"{label}\t{line}" for label, line in zip(TIMES[4:], expected(range(4, ROWS)), strict=True)]

    notebook.grid.press("Control+a")
    notebook.page.keyboard.press("Control+c")
    expect(notebook.status).to_contain_text("310,000 cells are too many to copy")


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_the_text_stands_out_in_either_theme(notebook, scheme):
    notebook.use_theme(scheme)
    notebook.browse(READINGS)
    for part in (
        notebook.grid.get_by_role("gridcell").first,
        notebook.output.get_by_label("Go to row"),
    ):
        red = part.evaluate("part => +getComputedStyle(part).color.match(/\\d+/)[0]")
        assert red > 200 if scheme == "dark" else red < 60
    red = notebook.open_menu("level").evaluate("menu => +getComputedStyle(menu).backgroundColor.match(/\\d+/)[0]")
    assert red < 60 if scheme == "dark" else red > 200
    notebook.page.mouse.click(5, 5)
    expect(notebook.menu).to_have_count(0)


def test_a_saved_notebook_shows_the_summary_and_says_why(notebook):
    notebook.browse(READINGS)
    notebook.command("docmanager:save")
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    notebook.search("Go to row", "3000")
    expect(notebook.status).to_contain_text("Waiting for the kernel")
    notebook.page.reload()
    notebook.wait_for_kernel()
    expect(notebook.output.get_by_text("The browser needs the kernel")).to_be_visible()
    expect(notebook.output.get_by_text("5,000 rows × 62 columns")).to_be_visible()
    notebook.errors.clear()  # JupyterLab's own, about the kernel that has gone
