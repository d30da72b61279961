"""Models, reports and exports of one much-combined view, on every layout, against pandas and scikit-learn."""

import functools
import json
import pickle
from types import SimpleNamespace

import IPython
import lightgbm
import matplotlib
import numpy as np
import pandas as pd
import pyarrow
import pytest
import xgboost
from matplotlib import pyplot
from sklearn.linear_model import ElasticNet, Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import TimeSeriesSplit

import mmapmatrix as mm
from mmapmatrix.numpy import Loader, SequenceDataset
from mmapmatrix.regress import ElasticNetRegressor, LinearRegressor, to_lightgbm, to_xgboost
from mmapmatrix.torch import MLPRegressor
from tests.seams.meters import as_plain, assert_same_table, owners, sorted_readings, weather

FEATURES = ["degrees", "shape.2", "site", "shape.0", "state", "volts", "rooms", "shape.1"]
COLUMNS = ["load", *FEATURES, "trust", "meter", "id"]
FIT = {"target": "load", "features": FEATURES, "sample_weight": "trust"}
PEERS = {
    "ridge": (LinearRegressor, Ridge, [3.0, 3000.0]),
    "elastic net": (
        ElasticNetRegressor,
        lambda alpha: ElasticNet(alpha, tol=1e-12, max_iter=10**5),
        [3.0, 0.3],
    ),
}

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")


@pytest.fixture(autouse=True)
def small_batches(in_a_folder, configure):
    configure(fit_batch_cells=3000, scan_bytes=12_000, boosting_batch_bytes=12_000)


@pytest.fixture(scope="module")
def view(stored, tmp_path_factory):
    """Expanded and sorted, then filtered, joined to a DataFrame and to a matrix, filtered again and reversed."""
    hours = mm.convert(weather(), tmp_path_factory.mktemp("weather") / "hours.h5", dtype="float32")
    joined = stored.filter({"state": ["on", "off", "idle"]}).join(owners(), on="meter", how="left")
    kept = joined.join(hours, how="left").filter(lambda batch: batch["stress"] != 2)
    return kept.select(slice(None, None, -1), COLUMNS)


@pytest.fixture(scope="module")
def frame():
    """The same by pandas, with each row's number in the stored matrix as `row`."""
    whole = sorted_readings().assign(row=lambda it: np.arange(len(it)))
    joined = whole[whole["state"] != "fault"].join(owners(), on="meter")
    joined = joined.assign(**weather().reindex(joined.index).to_dict("list"))
    return joined[joined["stress"] != 2][::-1][[*COLUMNS, "row"]]


def inputs(rows, training):
    """One-hot, with the weighted means of the training rows for what is missing or new."""
    weights, columns = training["trust"].to_numpy(float), []
    for name in FEATURES:
        pair = [it[name].to_numpy() for it in (rows, training)]
        if name in ("site", "state"):
            known = training[name][weights > 0].dropna().unique().tolist()
            pair = [pd.get_dummies(it).reindex(columns=known, fill_value=0).to_numpy(float) for it in pair]
            pair = [np.where(it.any(axis=1, keepdims=True), it, np.nan) for it in pair]
        ours, theirs = (it.reshape(len(it), -1).astype(float) for it in pair)
        columns.append(np.where(np.isnan(ours), np.ma.average(np.ma.masked_invalid(theirs), 0, weights), ours))
    return np.hstack(columns)


def predicted(peer, training, rows):
    return peer.fit(inputs(training, training), training["load"], training["trust"]).predict(inputs(rows, training))


def weighted_error(peer, training, rows):
    return np.average((predicted(peer, training, rows) - rows["load"]) ** 2, weights=rows["trust"])


def rows_in(frame, part):
    return frame.reset_index().set_index("row").loc[part.row_numbers()].reset_index().set_index("time")


@pytest.mark.parametrize("kind", PEERS)
def test_walking_forward_through_the_labels(view, frame, kind):
    ours, peer, alphas = PEERS[kind]
    model = ours(alphas).fit(view, cv=view.folds(3, groups="time", walk_forward=True, gap=2), **FIT)
    times = frame.index.unique().sort_values()
    folds = [[frame[frame.index.isin(times[at])] for at in cut] for cut in TimeSeriesSplit(3, gap=2).split(times)]
    errors = [[weighted_error(peer(alpha), *fold) for fold in folds] for alpha in alphas]
    np.testing.assert_allclose(model.mse_path_, errors, rtol=1e-4)

    model.save("load.model")
    loaded, expected = ours.load("load.model"), predicted(peer(model.alpha_), frame, frame)
    np.testing.assert_allclose(loaded.predict(view), expected, rtol=1e-6)
    score = r2_score(frame["load"], expected, sample_weight=frame["trust"])
    assert loaded.score(view, sample_weight="trust") == pytest.approx(score, abs=1e-6)


@pytest.mark.parametrize("kind", PEERS)
def test_more_inputs_than_rows_in_grouped_folds(view, frame, configure, kind):
    configure(least_wide_inputs=0)
    (ours, peer, alphas), few = PEERS[kind], view.filter({"trust": [1, 5]}).select(slice(3, 396, 33))
    folds = few.folds(3, groups="meter")
    model = ours(alphas).fit(few, cv=folds, **FIT)
    assert len(model.coef_) > len(few)
    sides = [[rows_in(frame, side) for side in fold] for fold in folds]
    assert all(set(train["meter"]).isdisjoint(valid["meter"]) for train, valid in sides)
    errors = [[weighted_error(peer(alpha), *fold) for fold in sides] for alpha in alphas]
    np.testing.assert_allclose(model.mse_path_, errors, rtol=1e-3)
    rows = rows_in(frame, few)
    np.testing.assert_allclose(model.predict(few), predicted(peer(model.alpha_), rows, rows), rtol=1e-5)


def test_folds_as_views_as_positions_and_after_a_pickle(view, frame):
    pairs = [view.split(0.7, 0.3, groups="meter", seed=seed) for seed in range(2)]
    errors = [[weighted_error(Ridge(3), *(rows_in(frame, side) for side in pair)) for pair in pairs]]
    positions = [[np.isin(frame["row"], side.row_numbers()) for side in pair] for pair in pairs]
    for matrix, cv in [(view, pairs), (view, positions), pickle.loads(pickle.dumps((view, pairs)))]:
        np.testing.assert_allclose(LinearRegressor(3).fit(matrix, cv=cv, **FIT).mse_path_, errors)


@pytest.mark.parametrize("out", ["out.npy", "out.h5", "out.parquet", "out.csv"])
def test_predictions_keep_labels_and_joined_categories(view, frame, out):
    model = LinearRegressor(3).fit(frame, **FIT)
    result = model.predict(view, out=out, keep=["time", "site", "load", "id"])
    expected = frame[["site", "load", "id"]].assign(predicted_load=predicted(Ridge(3), frame, frame))
    pd.testing.assert_frame_equal(as_plain(read(out, result)), as_plain(expected), check_index_type=False)


def test_the_labels_alone_may_be_named_to_keep(view, frame):
    model = LinearRegressor(3).fit(frame, **FIT)
    for table in (view, frame):
        result = model.predict(table, out="out.npy", keep="time", overwrite=True)
        assert (result.columns, result.index.name) == (("predicted_load",), "time")


def read(out, result):
    if out.endswith(".csv"):
        return pd.read_csv(out, index_col="time", parse_dates=True)
    return pd.read_parquet(out) if out.endswith(".parquet") else result.to_pandas()


@pytest.fixture
def parts():
    """Three files of equal length, with no labels to tell their rows apart."""
    values = np.random.default_rng(0).normal(size=(3, 40, 3)).astype(np.float32)
    for name, part in zip("abc", values, strict=True):
        mm.convert(part, f"{name}.npy", columns=["x", "y", "w"], transform=np.abs)
    return lambda names: mm.open([f"{name}.npy" for name in names])


def test_folds_are_matched_part_by_part(parts):
    def errors(matrix, cv):
        return LinearRegressor().fit(matrix, target="y", cv=cv).mse_path_

    by_position = errors(parts("abc"), [(np.r_[0:40, 80:120], np.r_[40:80])])
    np.testing.assert_allclose(errors(parts("abc"), [(parts("ca"), parts("b"))]), by_position)
    for other in ("acb", "cba"):
        with pytest.raises(ValueError, match="or of another order"):
            errors(parts("abc"), parts(other).folds(3, walk_forward=True))
    with pytest.raises(ValueError, match="has rows that the matrix lacks"):
        errors(parts("ab"), [parts("ac").split(0.5, 0.5)])


VALIDATING = {
    "mlp": lambda train, valid, **fit: MLPRegressor(2, max_iter=1).fit(train, valid=valid, **fit),
    "lightgbm": lambda train, valid, **fit: to_lightgbm(valid, reference=to_lightgbm(train, **fit)),
    "xgboost": lambda train, valid, **fit: to_xgboost(valid, reference=to_xgboost(train, **fit)),
}


@pytest.mark.parametrize("kind", VALIDATING)
def test_validating_on_training_rows_is_refused(parts, kind):
    whole, validate = parts("abc"), functools.partial(VALIDATING[kind], target="y")
    train, valid = whole.split(0.75, 0.25)
    for rows, checks, message in [
        (whole, valid, "include 30 training rows"),
        (train.select(slice(None, None, -1)), whole, "include 90 training rows"),
        (parts("ab"), parts("cb"), "include 40 training rows, such as row 40,"),
    ]:
        with pytest.raises(ValueError, match=message):
            validate(rows, checks)
    with pytest.raises(ValueError, match="include 45 training rows"):
        validate(train, train.shard(2, 1), sample_weight=np.ones(len(train)))
    validate(train, valid.select(exclude="w"), sample_weight="w")
    validate(parts("ac"), parts("b"))


def test_other_rows_of_one_file_are_not_taken_for_training_rows(parts):
    values, validate = parts("abc")[:], VALIDATING["lightgbm"]
    np.savez("both.npz", train=values[:60], valid=values[60:])
    validate(*(mm.open("both.npz", key=key) for key in ("train", "valid")), target=1)
    np.savetxt("both.csv", values, "%.4f", ",")
    validate(*(mm.open("both.csv", header=None, skiprows=at, nrows=60) for at in (0, 60)), target=1)


@pytest.mark.parametrize("model", [["linear"], ["mlp", "--max-iter", 1]], ids=["linear", "mlp"])
def test_the_command_refuses_it_too(parts, cli, model):
    status, _, said = cli("fit", "[abc].npy", "--target", "y", "--valid", "b.npy", "-o", "y.model", "--model", *model)
    assert (status, said.count("include 40 training rows")) == (1, 1)


def test_the_commands_take_progress(parts, cli):
    assert "fitting" in cli("fit", "a.npy", "--target", "y", "-o", "y.model", "--progress")[2]
    assert "predicting" in cli("predict", "y.model", "b.npy", "-o", "y.npy", "--progress")[2]
    assert "profiling" in cli("profile", "b.npy", "--progress")[2]


FITTING = {
    "tall": lambda matrix, **fit: LinearRegressor().fit(matrix, **fit),
    "wide": lambda matrix, **fit: LinearRegressor(1).fit(matrix.select([0, 7, 9]), **fit),
    "mlp": lambda matrix, **fit: MLPRegressor(2, max_iter=1).fit(matrix, **fit),
    "lightgbm": to_lightgbm,
    "xgboost": to_xgboost,
}


@pytest.mark.parametrize("kind", FITTING)
def test_a_bad_weight_is_named_by_its_stored_row(view, frame, configure, kind):
    configure(least_wide_inputs=0)
    weights = np.where(np.arange(len(view)) == 7, -2.0, 1.0)
    weighted = view.select(slice(20)).join(pd.Series(weights[:20], frame["id"][:20], name="w"), on="id")
    told = f"row {frame['row'].iloc[7]} has the weight -2 in"
    with pytest.raises(ValueError, match=rf"{told} column 'w', .* matrix.filter\("):
        FITTING[kind](weighted, **FIT | {"sample_weight": "w"})
    with pytest.raises(ValueError, match=f"{told} sample_weight, "):
        FITTING[kind](view, **FIT | {"sample_weight": weights[[0, 7, 9]] if kind == "wide" else weights})


def test_a_dataset_is_not_taken_for_an_array(parts):
    sequences = SequenceDataset(parts("abc"), 4, target="y")
    x, y = sequences[:]
    model = LinearRegressor().fit(x.reshape(len(x), -1), y)
    for given in (sequences, Loader(sequences, 8)):
        for use in (model.predict, model.score, lambda given: LinearRegressor().fit(given, y)):
            with pytest.raises(TypeError, match=f"give it the Matrix and not a {type(given).__name__}"):
                use(given)


@pytest.mark.slow
def test_the_network_is_the_one_from_a_plain_file(view, frame):
    categories = {name: list(texts) for name, texts in view.categories.items()}
    plain = mm.convert(frame[COLUMNS], "plain.npy", dtype="float64", categorical=categories)
    ours, theirs = (MLPRegressor(4, max_iter=2, batch_size=1000).fit(it, **FIT) for it in (view, plain))
    np.testing.assert_allclose(ours.validation_scores_, theirs.validation_scores_, rtol=1e-4)
    ours.save("load.model")
    np.testing.assert_allclose(MLPRegressor.load("load.model").predict(view), theirs.predict(frame), rtol=1e-4)


def boosting_frames(view, frame):
    kinds = {name: pd.CategoricalDtype(view.categories[name]) for name in ("site", "state")}
    past, future = view.split(0.7, 0.3, groups="time", random=False)
    return past, future, *(rows_in(frame, part).astype(kinds) for part in (past, future))


def test_lightgbm(view, frame):
    past, future, train, valid = boosting_frames(view, frame)
    params, log = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}, {}
    data = to_lightgbm(past, **FIT)
    checks = [to_lightgbm(future, reference=data)]
    ours = lightgbm.train(params, data, 5, checks, callbacks=[lightgbm.record_evaluation(log)])
    theirs = lightgbm.train(params, lightgbm.Dataset(train[FEATURES], train["load"], weight=train["trust"]), 5)
    expected, loaded = theirs.predict(valid[FEATURES]), lightgbm.Booster(model_str=ours.model_to_string())
    np.testing.assert_allclose(loaded.predict(to_lightgbm(future, reference=loaded)), expected)
    error = np.average((expected - valid["load"]) ** 2, weights=valid["trust"])
    assert log["valid_0"]["l2"][-1] == pytest.approx(error)


def test_xgboost(view, frame):
    past, future, train, valid = boosting_frames(view, frame)
    with xgboost.config_context(nthread=1):
        data = to_xgboost(past, **FIT)
        ours = xgboost.train({"max_depth": 3}, data, 5)
        plain = xgboost.QuantileDMatrix(train[FEATURES], train["load"], weight=train["trust"], enable_categorical=True)
        expected = xgboost.train({"max_depth": 3}, plain, 5).inplace_predict(valid[FEATURES])
        loaded = xgboost.Booster(model_file=ours.save_raw())
        for reference in (data, loaded):
            np.testing.assert_allclose(loaded.predict(to_xgboost(future, reference=reference)), expected, rtol=1e-5)


@pytest.mark.parametrize("out", ["out.npy", "out.h5", "out.parquet", "out.csv"])
def test_an_export_sorted_by_joined_columns_and_labels(view, frame, out):
    result = mm.convert(view, out, dtype="float64", sort_by=["rooms", "time"])
    expected = frame.sort_values(["rooms", "time"], kind="stable")[COLUMNS]
    pd.testing.assert_frame_equal(as_plain(read(out, result)), as_plain(expected), check_index_type=False)


def test_a_transform_and_arrow(view, frame):
    def with_power(rows):
        return np.column_stack([rows, rows[:, 0] * rows[:, COLUMNS.index("volts")]])

    result = mm.convert(view, "out.h5", dtype="float64", transform=with_power, columns=[*COLUMNS, "power"])
    assert_same_table(result, frame[COLUMNS].assign(power=frame["load"].to_numpy() * frame["volts"].to_numpy()))
    streamed = pyarrow.table(view).to_pandas()
    pd.testing.assert_frame_equal(as_plain(streamed), as_plain(frame[COLUMNS]), check_index_type=False)


def test_the_profile(view, frame):
    table, numbers = view.profile().to_pandas(), frame[COLUMNS].select_dtypes("number")
    assert table["missing"].to_dict() == frame[COLUMNS].isna().sum().to_dict()
    assert table["distinct"].to_dict() == frame[COLUMNS].nunique().to_dict()
    expected = numbers.describe([0.05, 0.5, 0.99]).T.assign(std=numbers.std(ddof=0))
    np.testing.assert_allclose(table.loc[expected.index, expected.columns].astype(float), expected)
    assert view.value_counts("site").to_dict() == frame["site"].value_counts().to_dict()


def test_plots(view, frame):
    matplotlib.use("agg")
    axes = pyplot.subplots(3)[1]
    view.plot("scatter", x="degrees", y="volts", range=((0, 24), (212, 238)), bins=(7, 5), ax=axes[0])
    known = frame[["degrees", "volts"]].dropna().to_numpy().T
    expected = np.histogram2d(*known, (7, 5), ((0, 24), (212, 238)))[0].T
    np.testing.assert_array_equal(axes[0].images[0].get_array().filled(0), expected)

    view.plot("line", x="time", y="load", ax=axes[1])
    highs = axes[1].lines[0].get_ydata()
    np.testing.assert_array_equal(highs[~np.isnan(highs)], frame["load"].groupby("time").max())

    view.plot("hist", x="site", ax=axes[2])
    bars = zip(axes[2].get_yticklabels(), axes[2].patches, strict=False)
    assert {text.get_text(): bar.get_width() for text, bar in bars} == frame["site"].value_counts().to_dict()
    pyplot.close("all")


def test_the_summary_and_the_correlations(view, frame):
    numbers = frame[COLUMNS].select_dtypes("number")
    described = view.describe()[numbers.columns]
    np.testing.assert_allclose(described.loc[["count", "mean", "max"]], numbers.agg(["count", "mean", "max"]))
    for shown in (repr(view), view._repr_html_()):
        assert f"{len(frame)} rows × {len(COLUMNS)} columns" in shown
        assert frame.index[0].isoformat() in shown

    matplotlib.use("agg")
    axes = view.plot("corr").axes[0]
    np.testing.assert_allclose(axes.images[0].get_array(), numbers.corr(), atol=1e-9)
    pyplot.close("all")


def test_the_browser_and_the_tables(view, frame, monkeypatch):
    monkeypatch.setattr(IPython, "get_ipython", lambda: SimpleNamespace(kernel=None))
    widget, sent = view.browse(), []
    widget.send = sent.append
    page = {"top": 100, "bottom": 400, "left": 0, "right": 4}
    widget._handle_custom_msg({"id": "1", "name": "page", "arguments": page}, [])
    widget.close()
    shown, rows = json.loads(json.dumps(sent[0]))["answer"], frame[100:][: len(sent[0]["answer"]["numbers"])]
    assert len(rows) >= 100
    assert shown["numbers"] == rows["row"].tolist()
    assert pd.to_datetime(shown["labels"]).tolist() == rows.index.tolist()
    assert list(map(float, shown["columns"][0]["cells"])) == rows["load"].tolist()
    assert shown["columns"][3]["cells"] == [text if text == text else None for text in rows["site"]]
    pd.testing.assert_frame_equal(as_plain(view.tail()), as_plain(frame[COLUMNS].tail()), check_index_type=False)
