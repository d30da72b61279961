"""`browse()` in a real JupyterLab: make test-browser"""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.jupyterlab.lab import notebook_in
from tests.matrices import write_matrix

ROWS, HUGE_ROWS = 5000, 25_000_000_000
KINDS = ("<b>cat</b>", "$x^2$", "NaN")
NAMES = ["level", "<i>kind</i>", *(f"sensor {at}" for at in range(60))]
TIMES = np.datetime64("2024-01-01T00:00:00") + np.arange(ROWS).astype("m8[h]")
VALUES = np.random.default_rng(0).normal(size=(ROWS, len(NAMES))).astype("float32")
VALUES[:, 1] = np.arange(ROWS) % 3
VALUES[1, :2] = np.nan
READINGS = "mm.open('readings.npy')"


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    write_matrix(folder / "readings.npy", VALUES, NAMES, index=TIMES, categories={NAMES[1]: KINDS})
    huge = np.lib.format.open_memmap(folder / "huge.npy", "w+", "int64", (HUGE_ROWS, 5))
    huge[-1], huge[12_345_678_901] = 2**63 - 1 - np.arange(5), 7
    np.save(folder / "wide.npy", np.arange(3_000_000, dtype="int32").reshape(3, -1))
    with notebook_in(folder) as notebook:
        yield notebook
    (folder / "huge.npy").unlink()


@pytest.fixture
def notebook(lab):
    lab.errors.clear()
    yield lab
    assert lab.hosts <= {"127.0.0.1", None}  # a blob has no host
    assert lab.errors == []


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


@pytest.mark.parametrize("scheme", ["dark", "light"])
def test_the_text_stands_out_in_either_theme(notebook, scheme):
    notebook.use_theme(scheme)
    notebook.browse(READINGS)
    for part in (
        notebook.grid.get_by_role("gridcell").first,
        notebook.output.get_by_placeholder("Go to row"),
    ):
        red = part.evaluate("part => +getComputedStyle(part).color.match(/\\d+/)[0]")
        assert red > 200 if scheme == "dark" else red < 60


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
