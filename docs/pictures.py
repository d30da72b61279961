"""Take the manual's pictures anew, from the tutorial's data, in a real JupyterLab.

make test-browser && .venv/bin/python -m docs.pictures
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from tests.jupyterlab.lab import notebook_in
from tests.manual.examples import examples_of, run_examples

DOCS = Path(__file__).resolve().parent
MARGIN = ".jp-OutputArea-output { padding: 10px !important }"


def photograph(notebook, name, width, part):
    notebook.page.set_viewport_size({"width": width, "height": 1400})
    notebook.page.mouse.move(0, 0)
    shown = notebook.output.locator(f".jp-OutputArea-output:has({part})").first
    shown.screenshot(path=DOCS / "images" / f"{name}.png")


def arrange_the_weather(notebook):
    """The strongest winds at two airports, with a menu open."""
    notebook.run("weather.browse()")
    menu = notebook.open_menu("origin")
    menu.get_by_label("EWR").check()
    menu.get_by_label("JFK").check()
    menu.get_by_role("button", name="Filter").click()
    notebook.lines_after(airports := "origin is 'EWR' or 'JFK'")
    notebook.search("Find column", "wind_speed")
    notebook.open_menu("wind_speed").get_by_role("button", name="Sort largest first").click()
    notebook.lines_after(airports, "sorted by wind_speed, descending")
    notebook.open_menu("temp")


def main():
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            run_examples(examples_of(DOCS / "tutorial.md", before="## 3."))
            run_examples(examples_of(DOCS / "inspecting.md"))
            shutil.copy("weather.png", DOCS / "images" / "plots.png")

        with notebook_in(Path(folder), width=1130, height=1400) as notebook:
            notebook.page.add_style_tag(content=MARGIN)
            notebook.run("import mmapmatrix as mm; mm.open('flights.npy')")
            photograph(notebook, "summary", 1420, ".mmapmatrix")
            notebook.run("weather = mm.open('weather.npy'); weather.profile()")
            notebook.output.locator(".mm-live .mm-profile").wait_for()
            notebook.output.locator(".mm-show").first.wait_for()
            photograph(notebook, "profile", 1130, ".mm-live")
            arrange_the_weather(notebook)
            photograph(notebook, "browser", 1130, ".mm-browser")


if __name__ == "__main__":
    main()
