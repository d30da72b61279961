"""The examples in the README and docs/ run."""

import importlib
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text())
]


@pytest.mark.filterwarnings("ignore::mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    random = np.random.default_rng(0)
    features = random.uniform([1, 20, 0], [8, 200, 90], (2000, 3)).round()
    sales = np.column_stack([features, features @ [9, 2.5, -0.5] + random.normal(50, 5, 2000)]).astype(
        "float32"
    )
    np.savetxt("sales.csv", sales, "%.9g", ",", header="rooms,area,age,price", comments="")
    write_matrix("sales.npy", sales, ["rooms", "area", "age", "price"])

    names = {"__name__": "example"}
    for example in EXAMPLE.findall(page.read_text()):
        exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", re.sub("`.*?`", "", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text()
    members = [name for name in dir(mm.Matrix) if not name.startswith("_")]
    modules = [importlib.import_module(f"mmapmatrix{name}") for name in ("", ".numpy", ".torch", ".regress")]
    names = [*members, *(name for module in modules for name in module.__all__)]
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", page)] == []
    for function in (mm.convert, mm.open, mm.create, mm.verify):
        parameters = inspect.signature(function).parameters.values()
        bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        assert f"`{function.__name__}{bare}`" in page
