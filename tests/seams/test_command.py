"""The command on every stored layout, against pandas and scikit-learn."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import mmapmatrix as mm
from mmapmatrix._matrix.opening import view_of
from tests.seams.meters import LAYOUTS, assert_same_table, sorted_readings, stored_readings

NUMBERS = ["shape.0", "shape.1", "shape.2"]


@pytest.fixture(scope="module", params=[layout for layout in LAYOUTS if layout != "text"])
def files(request, tmp_path_factory):
    """Only `convert` has flags for the options that the text needs."""
    return view_of(stored_readings(tmp_path_factory.mktemp("meters"), request.param)).paths


@pytest.fixture
def output(in_a_folder, cli):

    def run(*arguments):
        status, printed, said = cli(*arguments)
        assert status == 0, said
        return printed

    return run


def test_a_weighted_fit_on_the_past_and_its_predictions(files, output):
    columns = ["--target", "load", "--features", ",".join([*NUMBERS, "state"]), "--sample-weight", "trust"]
    split = ["--groups", "time", "--walk-forward", "--holdout", 0.25]
    printed = output("fit", *files, *columns, *split, "--alpha", 3, "-o", "load.model")
    output("predict", "load.model", *files, "--keep", "time,meter,state", "-o", "load.parquet")

    frame = sorted_readings()
    last = mm.open(files).split(0.75, 0.25, groups="time", random=False)[0].index[:].max()
    is_past, inputs = frame.index <= last, pd.get_dummies(frame[[*NUMBERS, "state"]]).to_numpy(float)
    expected = Ridge(3).fit(inputs[is_past], frame["load"][is_past], frame["trust"][is_past]).predict(inputs)
    written = pd.read_parquet("load.parquet")
    np.testing.assert_allclose(written["predicted_load"], expected, rtol=1e-9)
    assert written.index.tolist() == frame.index.tolist()
    assert written[["meter", "state"]].to_numpy().tolist() == frame[["meter", "state"]].to_numpy().tolist()

    error = np.average((expected - frame["load"])[~is_past] ** 2, weights=frame["trust"][~is_past]) ** 0.5
    assert f"fitted on {is_past.sum()} rows, tested on {(~is_past).sum()} held out" in printed
    assert float(printed.splitlines()[-2].split()[2]) == pytest.approx(error, rel=1e-4)


def test_the_reports(files, output):
    frame = sorted_readings()
    profile = pd.DataFrame(json.loads(output("profile", *files, "--json"))["columns"]).set_index("column")
    assert profile["distinct"].to_dict() == frame.nunique().to_dict()
    assert profile.loc["volts", "50%"] == frame["volts"].median()
    assert dict(profile.loc["state", "commonest"]) == frame["state"].value_counts().to_dict()

    info = json.loads(output("info", *files, "--json"))
    assert (tuple(info["shape"]), info["columns"]) == (frame.shape, frame.columns.tolist())
    assert sorted(info["categories"]["meter"]) == frame["meter"].unique().tolist()

    lines = [line.split() for line in output("head", *files, "-n", 140).splitlines()[1:]]
    assert [(line[1], float(line[-2])) for line in lines] == list(
        zip(frame["meter"][:140], frame["load"][:140], strict=True)
    )
    assert output("verify", *files).count(": ok") == len(files)


def test_a_sorted_copy(files, output):
    output("convert", *files, "--sort-by", "time,id", "--exclude", "volts", "-o", "logged.h5")
    assert_same_table(mm.open("logged.h5"), sorted_readings().sort_values("id").drop(columns="volts"))
