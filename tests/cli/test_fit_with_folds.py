"""The flags of `fit` that choose columns, weights, folds and alphas, and `predict --keep`."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score, root_mean_squared_error
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import mmapmatrix as mm
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor
from mmapmatrix.torch import MLPRegressor
from tests.matrices import write_matrix

FEATURES = [f"x{at}" for at in range(12)]
SITES = tuple(f"s{at:02}" for at in range(20))


@pytest.fixture(autouse=True)
def data(in_a_folder):
    random = np.random.default_rng(0)
    x, site, w = random.normal(size=(200, 12)), random.integers(0, 20, 200), random.uniform(0, 3, 200)
    y = x[:, :3] @ [1, -5, 3] + random.normal(size=20)[site] + random.normal(size=200)
    names = [*FEATURES, "site", "w", "y"]
    values = np.column_stack([x, site, w, y])
    return write_matrix("data.npy", values, names, index=np.arange(200) + 7, categories={"site": SITES})


@pytest.fixture
def fit(cli):
    def run(*flags, warning=""):
        status, out, error = cli("fit", "data.npy", "--target", "y", "-o", "model", *flags)
        assert status == 0
        assert re.fullmatch(warning, error)
        return out

    return run


def errors_in(out):
    return [float(text) for text in out.split("\n\n")[1].splitlines()[1].split()[-2:]]


def test_weights_count_in_the_fit_and_in_the_held_out_error(fit, data):
    out = fit("--sample-weight", "w", "--exclude", "site", "--alpha", 2)
    train, held_out = data.split(0.9, 0.1)
    expected = Ridge(2).fit(train[FEATURES], train["y"], train["w"])
    np.testing.assert_allclose(LinearRegressor.load("model").coef_, expected.coef_)
    guess = expected.predict(held_out[FEATURES])
    scores = [score(held_out["y"], guess, sample_weight=held_out["w"]) for score in (root_mean_squared_error, r2_score)]
    assert errors_in(out) == pytest.approx(scores, abs=1e-3)
    assert "20 held out, weighted by 'w'" in out


def test_a_validation_file_needs_no_weights(fit, data):
    write_matrix("valid.npy", data[[*FEATURES, "y"]] + 0.5, [*FEATURES, "y"])
    out = fit("--sample-weight", "-2", "--exclude", "site", "--valid", "valid.npy")
    assert "weighted" not in out
    assert errors_in(out)[1] == pytest.approx(LinearRegressor.load("model").score("valid.npy"), abs=1e-3)


def test_walking_forward_holds_out_the_end_and_trains_each_fold_on_its_past(fit, data):
    alphas = [0.01, 3, 1000]
    out = fit("--exclude", "site,w", "--alpha", "0.01, 3,1000", "--cv", 4, "--walk-forward")
    x, y, model = data[FEATURES], data["y"], LinearRegressor.load("model")
    options = {"cv": TimeSeriesSplit(4), "scoring": "neg_mean_squared_error"}
    errors = -np.array([cross_val_score(Ridge(alpha), x[:180], y[:180], **options) for alpha in alphas])
    np.testing.assert_allclose(model.mse_path_, errors)
    alpha, rmse = re.search(r"alpha (\S+) is the best of 3, with an RMSE of (\S+) on 4 folds", out).groups()
    assert float(alpha) == alphas[errors.mean(axis=1).argmin()]
    assert float(rmse) == pytest.approx(errors.mean(axis=1).min() ** 0.5, rel=1e-4)
    assert errors_in(out)[1] == pytest.approx(model.score(data.select(slice(180, None))), abs=1e-3)


@pytest.mark.filterwarnings("ignore:the best alpha:mmapmatrix.MatrixWarning")
@pytest.mark.parametrize("walks", [False, True])
def test_groups_stay_whole_in_the_holdout_and_the_folds_and_are_no_features(fit, data, walks):
    out = fit(
        "--groups",
        "site",
        "--exclude",
        "w",
        "--alpha",
        "1,10",
        "--seed",
        3,
        *["--walk-forward"] * walks,
        warning="warning: the best alpha, 1, is the smallest .*\n",
    )
    train, held_out = data.split(0.9, 0.1, groups="site", seed=3, random=not walks)
    folds = train.folds(5, groups="site", walk_forward=walks, seed=3)
    expected = LinearRegressor([1, 10]).fit(train, target="y", features=FEATURES, cv=folds)
    model = LinearRegressor.load("model")
    assert model.feature_names_in_ == tuple(FEATURES)
    np.testing.assert_array_equal(model.mse_path_, expected.mse_path_)
    assert errors_in(out)[1] == pytest.approx(expected.score(held_out), abs=1e-3)


def test_groups_may_be_the_labels_or_a_chosen_feature(cli):
    pd.DataFrame({"day": np.arange(60) // 3, "t": np.arange(60) // 3, "y": np.arange(60.0)}).to_csv(
        "t.csv", index=False
    )
    mm.convert("t.csv", "t.npy", index_col="day")
    for flags in (["--groups", "day"], ["--groups", "t", "--features", "t"]):
        status, out, _ = cli("fit", "t.npy", "--target", "y", "-o", "model", "--overwrite", "--walk-forward", *flags)
        assert status == 0
        assert "fitted on 54 rows, tested on 6 held out" in out
        assert LinearRegressor.load("model").feature_names_in_ == ("t",)


def test_the_mlp_stops_early_on_whole_groups(fit, monkeypatch):
    seen, original = {}, MLPRegressor.fit

    def watched(self, matrix, valid, **others):
        seen.update(train=set(matrix["site"]), valid=set(valid["site"]))
        return original(self, matrix, valid=valid, **others)

    monkeypatch.setattr(MLPRegressor, "fit", watched)
    fit("--model", "mlp", "--max-iter", 1, "--device", "cpu", "--groups", "site", "--sample-weight", "w")
    assert seen["valid"]
    assert not seen["train"] & seen["valid"]
    assert MLPRegressor.load("model").feature_names_in_ == tuple(FEATURES)


def test_the_mlp_does_not_stop_early_on_the_validation_file(fit, data, monkeypatch):
    write_matrix("valid.npy", np.asarray(data[[*FEATURES, "y"]]) + 0.5, [*FEATURES, "y"])
    seen, original = {}, MLPRegressor.fit

    def watched(self, matrix, valid, **others):
        seen.update(train=set(matrix.index), valid=set(valid.index))
        return original(self, matrix, valid=valid, **others)

    monkeypatch.setattr(MLPRegressor, "fit", watched)
    out = fit("--model", "mlp", "--max-iter", 1, "--device", "cpu", "--exclude", "site,w", "--valid", "valid.npy")
    assert seen["valid"] == set(data.index) - seen["train"]
    assert "fitted on 180 rows, tested on 200 held out" in out


def test_no_group_is_in_the_validation_file_too(cli, data):
    def fit(sites, *flags):
        frame = data.to_pandas()[:30].assign(site=np.resize(sites, 30))
        mm.convert(frame, "valid.npy", overwrite=True, **({"exclude": "site"} if flags else {"categorical": "site"}))
        return cli("fit", "data.npy", "--target", "y", "-o", "model", "--groups", "site", "--valid", "valid.npy")

    assert "share 1 group by 'site', such as site=s07" in fit(["new", "s07"])[2]
    assert "the validation rows need their groups too" in fit(["new"], "without")[2]
    assert fit(["new", "other"])[0] == 0


@pytest.fixture
def walks():
    """Unrelated random walks, with the newest row first."""
    steps = np.random.default_rng(3).normal(size=(1000, 21))
    frame = pd.DataFrame(
        steps.cumsum(axis=0), pd.date_range("2020", periods=1000, name="day"), [*map(chr, range(65, 85)), "y"]
    )
    return mm.convert(frame[::-1], "data.npy", overwrite=True)


def test_with_a_time_index_the_latest_rows_are_held_out(fit, walks):
    out = fit("--cv", 3)
    past, model = walks.select(slice(100, None)), LinearRegressor.load("model")
    expected = LinearRegressor().fit(past, target="y", cv=past.folds(3, walk_forward=True))
    np.testing.assert_allclose(model.mse_path_, expected.mse_path_)
    assert "tested on 100 held out at the end" in out
    assert errors_in(out)[1] == pytest.approx(expected.score(walks.select(slice(100))), abs=1e-3)
    assert errors_in(out)[1] < 0
    assert errors_in(fit("--no-walk-forward", "--overwrite"))[1] > 0.8


def test_rows_without_a_time_are_refused_with_the_flags_that_help(cli, walks):
    frame = walks.to_pandas()
    mm.convert(frame.set_axis(frame.index.where(np.arange(1000) != 5)), "gap.npy")
    status, _, error = cli("fit", "gap.npy", "--target", "y", "-o", "model")
    assert status == 1
    assert re.search("row 5 of the file has no time in 'day'.*--no-walk-forward", error)


def test_the_elastic_net_tries_a_path_and_predicts(fit, cli, data):
    out = fit("--model", "elastic-net", "--exclude", "w")
    expected = ElasticNetRegressor("auto", 1, standardize=True).fit(data.split(0.9, 0.1)[0], target="y", exclude="w")
    assert f"alpha {expected.alpha_:g} is the best of 100" in out
    assert cli("predict", "model", "data.npy", "-o", "out.csv", "--keep", "site", "--keep", "-1")[0] == 0
    written = pd.read_csv("out.csv", index_col=0)
    assert list(written) == ["site", "y", "predicted_y"]
    assert written["site"].tolist() == [SITES[int(code)] for code in data["site"]]
    np.testing.assert_allclose(written["predicted_y"], expected.predict(data))


def test_the_elastic_net_is_as_good_in_any_units(fit, data):
    before = errors_in(fit("--model", "elastic-net", "--features", "x0,x1,x2"))
    write_matrix("data.npy", data[["x0", "x1", "x2", "y"]] * [1e4, 1e-3, 1, 1e5], ["x0", "x1", "x2", "y"])
    assert errors_in(fit("--model", "elastic-net", "--overwrite"))[1] == pytest.approx(before[1], abs=1e-3)


@pytest.mark.parametrize("flags", [[], ["--cv", 2]], ids=["on a terminal", "with folds"])
def test_the_largest_coefficients_are_listed(fit, monkeypatch, flags):
    monkeypatch.setattr("sys.stdout.isatty", lambda: not flags)
    heading, *lines = fit("--exclude", "site,w", *flags).split("\n\n")[-1].splitlines()
    assert heading.startswith("for 'y', 12 of 12 coefficients are not 0")
    values = LinearRegressor.load("model").coef_
    order = np.argsort(-abs(values))[:10]
    assert [line.split()[0] for line in lines] == [FEATURES[at] for at in order]
    assert [float(line.split()[1]) for line in lines] == pytest.approx(values[order], rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "text"),
    [
        (["--alpha", "1e-3,1e-2", "--features", "x5,x6"], "a larger one may do better"),
        (["--cv", 3], "alpha 0 has an RMSE of "),
        (["--model", "elastic-net", "--alpha", 100], "0 of 33 coefficients are not 0\n"),
    ],
)
def test_what_is_said_of_the_alpha(fit, flags, text):
    assert text in fit(*flags)


def test_alphas_that_are_all_too_strong_get_others_to_try(cli, fit):
    status, out, error = cli("fit", "data.npy", "--target", "y", "-o", "first", "--alpha", "1e3,1e4")
    assert status == 0
    assert "a smaller one may do better" in out
    assert errors_in(fit("--alpha", re.search(r"alpha=\[(.*)\]", error)[1]))[1] > errors_in(out)[1] + 0.3


@pytest.mark.parametrize(
    ("flags", "l1_ratio", "standardize"),
    [([], 1, True), (["--l1-ratio", 0, "--standardize"], 0, True), (["--no-standardize"], 1, False)],
)
def test_the_settings_of_the_elastic_net(fit, data, flags, l1_ratio, standardize):
    fit("--model", "elastic-net", "--alpha", 0.1, *flags)
    expected = ElasticNetRegressor(0.1, l1_ratio, standardize=standardize)
    expected.fit(data.split(0.9, 0.1)[0], target="y")
    np.testing.assert_allclose(ElasticNetRegressor.load("model").coef_, expected.coef_)


def test_names_are_printed_as_text(cli, data):
    write_matrix("odd.npy", data[["x1", "y"]], ["\x1b[2Jx", "\x1b[2Jy"])
    status, out, _ = cli("fit", "odd.npy", "--target", 1, "-o", "model", "--cv", 2)
    assert status == 0
    assert "\x1b" not in out


def test_a_repeated_alpha_adds_to_the_list(cli):
    status, _, _ = cli("fit", "data.npy", "--target", "y", "-o", "model", "--alpha", 1, "--alpha", "2,3")
    assert (status, LinearRegressor.load("model").alpha) == (0, [1.0, 2.0, 3.0])


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--alpha", "1,x"], 2, "several with commas"),
        (["--alpha", "auto"], 1, "for --model elastic-net"),
        (["--model", "elastic-net", "--alpha", "auto", "--alpha", 1], 1, "numbers or auto, not both"),
        (["--alpha", "1,-1"], 1, "alpha is a finite number"),
        (["--model", "elastic-net", "--alpha", 0], 1, "above 0"),
        (["--model", "elastic-net", "--max-iter", 3], 1, "for --model mlp"),
        (["--model", "mlp", "--cv", 3], 1, "--cv and several alphas are for"),
        (["--model", "mlp", "--alpha", "1,2"], 1, "--cv and several alphas are for"),
        (["--l1-ratio", 0.5], 1, "are for --model elastic-net"),
        (["--model", "mlp", "--no-standardize"], 1, "are for --model elastic-net"),
        (["--model", "elastic-net", "--l1-ratio", 2], 1, "--l1-ratio is from 0 to 1"),
        (["--model", "elastic-net", "--l1-ratio", 0], 1, "as in --alpha"),
        (["--valid", "data.npy"], 1, "the validation rows include 200 training rows"),
        (["--valid", "data.npy", "--holdout", 0.1], 1, "--holdout would do nothing"),
        (["--valid", "data.npy", "--seed", 0], 1, "--seed would do nothing"),
        (["--valid", "data.npy", "--walk-forward"], 1, "--walk-forward would do nothing"),
        (["--cv", 0], 1, "--cv is at least 2"),
        (["--cv", 19, "--groups", "site"], 1, "too few"),
        (["--groups", "sight"], 1, "did you mean 'site'"),
        (["--exclude", "x99"], 1, "no column is named 'x99'"),
        (["--sample-weight", "w,x0"], 1, "takes one column"),
        (["--sample-weight", "site"], 1, "categorical"),
        (["--sample-weight", "x0"], 1, "not negative"),
    ],
)
def test_bad_flags_leave_no_model(cli, tmp_path, flags, status, message):
    before = sorted(tmp_path.iterdir())
    found, out, error = cli("fit", "data.npy", "--target", "y", "-o", "model", *flags)
    assert (found, out) == (status, "")
    assert message in error
    assert sorted(tmp_path.iterdir()) == before
