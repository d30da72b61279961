"""From a profile to the browser in a real JupyterLab: make test-browser"""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.matrices import write_matrix

ROWS = 5000
NAMES = [*(f"sensor {at}" for at in range(85)), "<i>fare</i>", "target"]
TIMES = np.datetime64("2024-01-01T00:00:00") + (np.arange(ROWS) + 30 * (np.arange(ROWS) > 1200)).astype("m8[h]")
VALUES = np.random.default_rng(0).normal(size=(ROWS, len(NAMES))).astype("float32")
VALUES[4321, -2], VALUES[2000:2500, 40] = 123456, np.nan


@pytest.fixture(scope="module", autouse=True)
def files(folder):
    write_matrix(folder / "faults.npy", VALUES, NAMES, index=TIMES)
    wide = np.arange(100_000, dtype="float32") + np.float32([[0], [1], [2]])
    wide[1, 77_777] = np.inf
    np.save(folder / "many.npy", wide)


def profile(notebook, matrix):
    """The live report, once it has taken the place of the plain one."""
    notebook.run(f"import mmapmatrix as mm; {matrix}.profile()")
    expect(notebook.output.locator(".mm-live")).to_have_count(2)
    expect(notebook.output.locator(".mm-saved-report")).to_be_hidden()
    return notebook.output.locator(".mm-live-profile")


def expect_cell(notebook, row, column, text):
    """The browser's chosen cell is this one, and in sight."""
    cell = notebook.grid.locator('[aria-selected="true"]')
    expect(cell).to_have_text(text)
    expect(cell).to_be_in_viewport()
    header, *lines = notebook.lines()
    (line,) = (line for line in lines if line[0] == f"{row:,}")
    assert line[header.index(column)] == text


def test_a_finding_opens_the_browser_at_its_cell(notebook):
    report = profile(notebook, "mm.open('faults.npy').select(slice(1000, None))")
    outlier, gap, stretch = report.locator(".mm-show").all()
    outlier.click()
    expect_cell(notebook, 4321, "<i>fare</i>", "123456")
    assert report.locator("i").count() == 0
    stretch.click()
    expect_cell(notebook, 2000, "sensor 40", "NaN")
    gap.click()
    expect(notebook.grid).to_contain_text("2024-02-20T00:00:00")
    expect(notebook.grid).to_contain_text("2024-02-21T07:00:00")
    gap.click()
    expect(notebook.grid).to_have_count(0)


def test_every_column_can_be_reached(notebook):
    report = profile(notebook, "mm.open('many.npy')")
    names = report.locator(".mm-profile tbody th")
    expect(names).to_have_text([str(at) for at in range(100)])
    report.get_by_role("button", name="Last").click()
    expect(names.last).to_have_text("99999")
    report.get_by_role("button", name="Previous").click()
    expect(report).to_contain_text("99,801 to 99,900 of 100,000 columns")
    report.get_by_label("Columns named").fill("54321")
    expect(names).to_have_text(["54321"])
    report.get_by_label("Columns named").fill("")
    report.get_by_label("Only with findings").check()
    expect(names).to_have_text(["77777"])
    report.locator(".mm-flag").click()
    expect_cell(notebook, 1, "77777", "inf")


def test_a_saved_notebook_shows_the_report_without_its_kernel(notebook):
    profile(notebook, "mm.open('faults.npy')")
    notebook.command("docmanager:save")
    notebook.page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.page.reload()
    notebook.wait_for_kernel()
    saved = notebook.output.locator(".mm-saved-report")
    expect(saved).to_be_visible()
    expect(saved).to_contain_text("3 findings")
    expect(saved.locator("tbody th")).to_have_text(NAMES)
    expect(notebook.output.locator("button:visible")).to_have_count(0)
    assert "widget" not in notebook.output.inner_text()
    notebook.errors.clear()  # JupyterLab's own, about the widget that it cannot find
