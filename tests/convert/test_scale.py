"""Row counts beyond 32 bits. Needs 2.2 GB of disk."""

import subprocess
import sys

import numpy as np
import pytest

import mmapmatrix as mm

PERIOD = 1_000_003  # a prime, so that a row number that wraps around finds another value
REPEATS = 2**31 // PERIOD + 2


@pytest.mark.exhaustive
@pytest.mark.timeout(1800)
def test_more_than_two_billion_rows_from_a_pipe(tmp_path):
    out, rows = tmp_path / "tall.npy", PERIOD * REPEATS
    digits = np.random.default_rng(0).integers(10, size=PERIOD, dtype=np.uint8)
    text = "".join(f"{digit}\n" for digit in digits.tolist()).encode()
    command = [sys.executable, "-m", "mmapmatrix", "convert", "-", "-o", out, "--dtype", "uint8"]
    try:
        with subprocess.Popen(
            [*command, "--on-bad-lines", "skip"], stdin=subprocess.PIPE, stderr=subprocess.PIPE
        ) as process:
            process.stdin.write(b"digit\n")
            for _ in range(REPEATS):
                process.stdin.write(text)
            errors = process.communicate(b"bad\n255\n")[1].decode()
        assert process.returncode == 0, errors
        assert f"skipped 1 bad row: <stdin>, line {rows + 2}" in errors

        matrix = mm.open(out)
        assert matrix.shape == np.load(out, mmap_mode="r").shape == (rows + 1, 1)
        picked = np.array([0, 2**31 - 1, 2**31, 2**31 + 1, rows - 1])
        assert matrix[picked, 0].tolist() == digits[picked % PERIOD].tolist()
        assert np.array_equal(matrix[rows - PERIOD :, 0], [*digits, 255])
        stats = matrix.stats
        assert (stats.count[0], stats.missing[0], stats.min[0], stats.max[0]) == (rows + 1, 0, 0, 255)
        assert stats.mean[0] == pytest.approx((int(digits.sum()) * REPEATS + 255) / (rows + 1), rel=1e-10)
        mm.verify(out)
    finally:
        out.unlink(missing_ok=True)
