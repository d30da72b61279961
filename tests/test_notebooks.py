"""The notebooks run, and are saved with their outputs."""

import json
import os
import re
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))


def shown(notebook):
    """For each cell of code, the formats of each thing that it displays."""
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    return [[sorted(output.data) for output in cell.outputs if "data" in output] for cell in cells]


def results(notebook):
    """The numbers that the prose rests on, which are in the cells that are tagged "result"."""
    cells = [cell for cell in notebook.cells if "result" in cell.metadata.get("tags", ())]
    outputs = [output for cell in cells for output in cell.outputs if output.get("name") != "stderr"]
    text = "".join(output.get("text") or output.data["text/plain"] for output in outputs)
    return [float(number) for number in re.findall(r"\d+\.\d+", text)]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_is_small_and_names_no_folder(path):
    assert path.stat().st_size < 300_000
    assert not re.search(r"[\s\"'>](/\w[\w.-]*){2,}", re.sub(r'"image/png": ".*"', "", path.read_text()))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs_and_shows_what_is_saved(in_a_folder, path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    saved = nbformat.read(path, 4)
    kernel = AsyncKernelManager(transport="ipc", ip="kernel")  # sockets in this folder, so no ports
    executed = NotebookClient(nbformat.read(path, 4), kernel, timeout=200).execute(cleanup_kc=True)
    assert shown(executed) == shown(saved)
    assert all(outputs.count(each) == 1 for outputs in shown(executed) for each in outputs), "shown twice"
    assert results(saved)
    assert results(executed) == pytest.approx(results(saved), rel=0.05)
    assert "MatrixWarning" not in json.dumps([cell.get("outputs") for cell in executed.cells])
