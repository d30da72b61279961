"""What starting up loads."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mmapmatrix as mm
from tests.matrices import write_matrix

HEAVY = {"torch", "pandas", "matplotlib", "dask", "distributed", "pyarrow", "fsspec", "tqdm"}


def loaded_by(program, folder):
    program = f"import atexit, sys; atexit.register(lambda: print(*sys.modules)); {program}"
    done = subprocess.run([sys.executable, "-c", program], cwd=folder, check=True, capture_output=True, text=True)
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize(
    "program",
    [
        "import mmapmatrix",
        "import mmapmatrix.regress",
        "import mmapmatrix.decomposition",
        "import mmapmatrix._load.loader",
        "from mmapmatrix.numpy import *; list(Loader(SequenceDataset('x.npy', 2), 2, weights=0))",
        "from mmapmatrix._cli import main; main(['convert', '--help'])",
        "from mmapmatrix._cli import main; main(['head', 'x.npy', '-n', '1'])",
        "from mmapmatrix._cli import main; main(['info', 'x.npy'])",
    ],
)
def test_nothing_heavy_is_loaded(tmp_path, program):
    write_matrix(tmp_path / "x.npy", np.ones((3, 2), "float32"), ["a", "b"])
    assert not loaded_by(program, tmp_path) & {*HEAVY, "h5py"}


def test_regressors_load_solvers_and_writers_only_when_they_need_them(tmp_path):
    late = ["regress._factors", "regress._boosting_rows", "_matrix.scans.folding", "_write"]
    assert not loaded_by("import mmapmatrix.regress", tmp_path) & {f"mmapmatrix.{name}" for name in late}


def test_sources_that_were_never_compiled_say_what_to_do(tmp_path):
    shutil.copytree(Path(mm.__file__).parent, tmp_path / "mmapmatrix", ignore=shutil.ignore_patterns("kernels*"))
    # -S leaves out the hook of an editable install, which would find the compiled checkout.
    program = f"import sys; sys.path += {sys.path}; import mmapmatrix"
    done = subprocess.run([sys.executable, "-S", "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert "are not compiled; after pip install, start Python outside the clone" in done.stderr
