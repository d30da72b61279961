"""One project from a raw CSV to next month's answers, with no options, on each layout and against pandas."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score, roc_auc_score

import mmapmatrix as mm
from mmapmatrix import regress
from tests.seams.trips import ABSURD_FARE, MODELS, converted, raw_trips, with_minutes, with_usual

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the best alpha")]


@pytest.fixture(scope="module", params=["npy", "h5", "parts"])
def project(request, tmp_path_factory):
    folder, raw = tmp_path_factory.mktemp("trips"), raw_trips(6000)
    sources = [folder / f"trips-{at}.csv" for at in range(3)]
    for at, source in enumerate(sources):
        raw[2000 * at : 2000 * (at + 1)].to_csv(source, index=False)
    upcoming = raw_trips(500, "2024-03-01", 30, first_id=10**6).drop(columns=["dropoff", "fare", "disputed"])
    upcoming.to_csv(folder / "next.csv", index=False)

    trips = converted(sources, folder, request.param)
    kept = with_minutes(trips.filter({"fare": slice(0, 1000)}))
    past, future = kept.split(0.7, 0.3, groups="pickup.date", random=False)
    usual = past.groupby(["zone", "vendor"]).mean("minutes")
    frame = raw.assign(minutes=(raw["dropoff"] - raw["pickup"]).dt.total_seconds() / 60).set_index("id")
    return SimpleNamespace(
        folder=folder,
        frame=frame,
        upcoming=upcoming,
        trips=trips,
        usual=usual,
        past=with_usual(past, usual),
        future=with_usual(future, usual),
    )


def test_the_finding_leads_to_the_absurd_fare(project):
    (finding,) = project.trips.profile().findings
    assert (finding.kind, finding.column) == ("outliers", "fare")
    assert finding.rows["fare"].tolist() == [ABSURD_FARE]
    assert list(finding.rows.index[:]) == [project.frame.index[2000]]


def test_the_group_means_are_those_of_the_past(project):
    assert project.past["pickup.date"].max() < project.future["pickup.date"].min()
    expected = project.frame.loc[project.past.index[:]].groupby(["zone", "vendor"])["minutes"].mean()
    assert project.usual.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("name", MODELS)
def test_each_model_is_validated_and_scores_next_months_file(project, name):
    target, fit = MODELS[name]
    model = fit(project.past, target, project.past.folds(3, groups="pickup.date", walk_forward=True))

    future = project.frame.loc[project.future.index[:]]
    predict = partial(regress.predict, model, probabilities=target == "disputed")
    column = "disputed=yes" if target == "disputed" else "predicted_minutes"
    future["predicted"] = predict(project.future, out=project.folder / f"{name}.npy")[column]
    metric, score, least = ("r2", r2_score, 0.6) if target == "minutes" else ("auc", roc_auc_score, 0.7)
    expected = {vendor: score(rows[target], rows["predicted"]) for vendor, rows in future.groupby("vendor")}
    found = regress.evaluate(model, project.future, by="vendor")[metric]
    assert found.to_dict() == pytest.approx(expected, abs=1e-4)
    assert found.min() > least

    upcoming = with_usual(mm.open(project.folder / "next.csv"), project.usual)
    predict(upcoming, out=project.folder / f"{name}.csv", keep=["distance"])
    answers = pd.read_csv(project.folder / f"{name}.csv")
    assert answers["id"].tolist() == project.upcoming["id"].tolist()
    assert np.corrcoef(answers["distance"], answers[column])[0, 1] > 0.6
