"""The examples in the README and docs/ run."""

import re
from pathlib import Path

import numpy as np
import pytest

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
