"""What a resumed conversion must remember, besides its rows."""

import json
from functools import partial

import numpy as np
import pytest

import mmapmatrix as mm
from mmapmatrix._convert.checkpoint import Checkpoints
from tests.convert.stopping import after_block, going_on, press_ctrl_c

pytestmark = pytest.mark.usefixtures("small_steps", "in_a_folder")


def stop_after(batches, *arguments, **options):
    with after_block(batches, press_ctrl_c), pytest.raises(KeyboardInterrupt):
        mm.convert(*arguments, **options)


def test_labels_are_narrowed_although_no_row_is_left_to_write(tmp_path, monkeypatch):
    (tmp_path / "in.csv").write_text("id,x\n" + "".join(f"{10_000 + row},1\n" for row in range(2000)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        close = Checkpoints.close
        patch.setattr(Checkpoints, "close", lambda self: (close(self), press_ctrl_c()))
        mm.convert("in.csv", "out.npy", index_col="id")
    with going_on("2,000"):
        assert mm.convert("in.csv", "out.npy", index_col="id").index.dtype == np.int64


def test_categories_of_rows_that_were_read_ahead_are_forgotten(tmp_path):
    """The first category that is too many for the dtype is then met, and refused, again."""
    (tmp_path / "in.csv").write_text("kind,x\n" + "a,1\n" * 4500 + "".join(f"k{row},1\n" for row in range(200)))
    convert = partial(mm.convert, "in.csv", "out.npy", categorical="kind", dtype="int8", threads=8)
    with pytest.raises(mm.ParseError, match="line 4629"):
        convert()
    with np.load("out.npy.partial/checkpoint") as saved:
        assert json.loads(saved["text"].tobytes())["bookmark"]["categories"] == {"kind": ["a"]}
    with going_on(), pytest.raises(mm.ParseError, match="line 4629"):
        convert()
