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


def photograph(notebook, name, width):
    notebook.page.set_viewport_size({"width": width, "height": 1400})
    notebook.page.mouse.move(0, 0)
    shown = notebook.output.locator(".jp-OutputArea-output").first
    shown.screenshot(path=DOCS / "images" / f"{name}.png", style=MARGIN)


def main():
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.chdir(folder):
            run_examples(examples_of(DOCS / "tutorial.md", before="## 3."))
            run_examples(examples_of(DOCS / "inspecting.md"))
            shutil.copy("weather.png", DOCS / "images" / "plots.png")

        with notebook_in(Path(folder), width=1130, height=1400) as notebook:
            notebook.run("import mmapmatrix as mm; mm.open('flights.npy')")
            photograph(notebook, "summary", 1420)
            notebook.run("mm.open('weather.npy').profile()")
            photograph(notebook, "profile", 1130)
            notebook.browse("mm.open('weather.npy')")
            notebook.search("Go to label", "2013-02-12 08")
            notebook.search("Find column", "wind_speed")
            notebook.lines()
            photograph(notebook, "browser", 1130)


if __name__ == "__main__":
    main()
