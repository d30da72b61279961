"""The notebooks run, and are saved with their outputs."""

import json
import os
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


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_runs_and_shows_what_is_saved(path, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.delenv("MPLBACKEND", raising=False)
    monkeypatch.chdir(tmp_path)
    saved = nbformat.read(path, 4)
    kernel = AsyncKernelManager(transport="ipc", ip="kernel")  # sockets in this folder, so no ports
    executed = NotebookClient(nbformat.read(path, 4), kernel, timeout=200).execute(cleanup_kc=True)
    assert shown(executed) == shown(saved)
    assert all(len(outputs) <= 1 for outputs in shown(executed)), "a plot or summary is shown twice"
    assert "MatrixWarning" not in json.dumps(executed)
