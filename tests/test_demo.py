"""`make demo`, in small."""

import re
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_the_error_falls(tmp_path):
    script = Path(__file__).parent.parent / "docs" / "demo.py"
    shown = subprocess.run([sys.executable, script, tmp_path, "40000"], check=True, stdout=subprocess.PIPE, text=True)
    errors = list(map(float, re.findall(r"RMSE ([\d.]+)", shown.stdout)))
    assert "40,000 rows × 31 columns" in shown.stdout
    assert len(errors) == 6
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.8 * errors[0]
