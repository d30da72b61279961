"""Seeded problems with weights, categories and missing values, and what scikit-learn makes of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from tests.matrices import write_matrix

KINDS = ("a", "b", "c", "rare", "without rows")


@dataclass
class Problem:
    numbers: np.ndarray
    codes: np.ndarray | None
    targets: np.ndarray
    weights: np.ndarray | None

    @classmethod
    def of(cls, seed, rows, width):
        """The low bits of the seed choose what it has, so that 16 seeds have every mixture."""
        has_weights, has_codes, has_gaps, has_two_targets = (seed >> bit & 1 for bit in range(4))
        random = np.random.default_rng(seed)
        numbers = random.normal(size=(rows, width)) + random.normal(size=(rows, 1))
        numbers = numbers * random.uniform(0.5, 3, width) + random.normal(0, 1, width)
        targets = numbers[:, :3] @ random.normal(size=(3, 1 + has_two_targets))
        targets += 5 + random.normal(size=targets.shape)
        codes = weights = None
        if has_codes:
            codes = random.integers(0, 3, rows).astype(float)
            codes[rows - 2] = 3  # some fold validates on a category that it never trained on
            targets += np.array([0, 4, -3, 9])[codes.astype(int), np.newaxis]
        if has_weights:
            weights = random.uniform(0.1, 3, rows) * (np.arange(rows) % 9 != 4)
        if has_gaps:
            numbers[:, ::2][random.random(numbers[:, ::2].shape) < 0.15] = np.nan
            numbers[: rows // 2, 1] = np.nan  # some fold that walks forward never sees it
            targets[5::17, 0] = np.nan
            if has_codes:
                codes[1::7] = np.nan
        return cls(numbers, codes, targets, weights)

    def store(self, path):
        """The matrix, and the arguments to fit it with."""
        columns = {f"x{at}": column for at, column in enumerate(self.numbers.T)}
        targets = {f"y{at}": column for at, column in enumerate(self.targets.T)}
        backwards = None if self.codes is None else len(KINDS) - 1 - self.codes  # a model goes by the texts
        others = {"kind": backwards, "w": self.weights, "day": np.arange(len(self.targets)) // 4}
        columns |= targets | {name: values for name, values in others.items() if values is not None}
        categories = {} if self.codes is None else {"kind": KINDS[::-1]}
        matrix = write_matrix(path, np.column_stack([*columns.values()]), list(columns), categories=categories)
        return matrix, {
            "target": list(targets),
            "exclude": "day",
            "sample_weight": "w" if "w" in columns else None,
        }

    def used(self, rows):
        """Those that count, and their weights."""
        weights = np.ones(len(self.targets)) if self.weights is None else self.weights
        rows = rows[~np.isnan(self.targets[rows]).any(axis=1) & (weights[rows] > 0)]
        return rows, weights[rows]

    def inputs(self, train, weights):
        """Those of every row, filled from the training rows alone."""
        inputs = self.numbers
        if self.codes is not None:
            is_known = np.isin(self.codes, self.codes[train])[:, np.newaxis]
            inputs = np.hstack([inputs, np.where(is_known, self.codes[:, np.newaxis] == range(len(KINDS)), np.nan)])
        means = np.ma.average(np.ma.masked_invalid(inputs[train]), axis=0, weights=weights).filled(0)
        return np.where(np.isnan(inputs), means, inputs)

    def fitted(self, peer, train, standardize=False):
        """The peer's coefficients, with a row for each target, and its predictions for every row."""
        train, weights = self.used(train)
        inputs = self.inputs(train, weights)
        scales = StandardScaler().fit(inputs[train], sample_weight=weights).scale_ if standardize else 1
        peer.fit(inputs[train] / scales, self.targets[train], sample_weight=weights)
        return np.atleast_2d(peer.coef_) / scales, peer.predict(inputs / scales).reshape(self.targets.shape)

    def errors(self, make_peer, alphas, folds, standardize=False):
        """Alphas × folds."""
        errors = np.empty((len(alphas), len(folds)))
        for fold, (train, valid) in enumerate(folds):
            valid, weights = self.used(valid.row_numbers())
            for at, alpha in enumerate(alphas):
                misses = self.fitted(make_peer(alpha), train.row_numbers(), standardize)[1] - self.targets
                errors[at, fold] = np.average(np.square(misses[valid]).mean(axis=1), weights=weights)
        return errors


@dataclass
class Panel:
    """Rows of three categorical features and two numbers, whose noise varies and is shared within each day."""

    frame: pd.DataFrame
    arguments: dict

    @classmethod
    def of(cls, seed, rows=400):
        """The two low bits of the seed choose weights and gaps."""
        random, day = np.random.default_rng(seed), np.arange(rows) // 10
        x, shop = random.normal(3, 2, (2, rows)), random.integers(0, 20, rows)
        shop[7] = 20  # some fold validates on a category that it never trained on
        codes = {"size": random.integers(0, 3, rows), "shop": shop, "hour": random.integers(0, 5, rows)}
        y = x[0] + sum(random.normal(size=21)[each] for each in codes.values()) + x[1] * random.normal(size=rows)
        frame = pd.DataFrame({"a": x[0], **{name: pd.Categorical(each) for name, each in codes.items()}, "b": x[1]})
        frame = frame.mask(random.random(frame.shape) < 0.1 * (seed >> 1 & 1))
        weights = random.uniform(0.1, 3, rows) * (np.arange(rows) % 9 != 4) if seed & 1 else 1.0
        arguments = {"target": "y", "features": list(frame), "sample_weight": "w" if seed & 1 else None}
        return cls(frame.assign(y=y + random.normal(size=rows)[day], w=weights, day=day), arguments)

    @property
    def folds(self):
        rows = np.arange(len(self.frame))
        return [(rows[rows % 3 != fold], rows[rows % 3 == fold]) for fold in range(3)]

    def inputs(self, train=slice(None)):
        """Those of every row, widened, and filled from the training rows alone."""
        training, columns = self.frame.iloc[train].query("w > 0"), []
        for name in self.arguments["features"]:
            column = self.frame[name]
            if column.dtype == "category":
                column = pd.get_dummies(column, dtype=float).where(column.isin(training[name].dropna()), axis=0)
            columns.append(column)
        inputs = np.ma.masked_invalid(np.column_stack(columns))
        return inputs.filled(np.ma.average(inputs[training.index], axis=0, weights=training["w"]))

    def fitted(self, peer, train=slice(None), is_for_mean=False):
        weights = self.frame["w"].to_numpy()[train]
        weights = weights / weights.sum() if is_for_mean else weights
        return peer.fit(self.inputs(train)[train], self.frame["y"].to_numpy()[train], sample_weight=weights)

    def errors(self, make_peer, alphas, is_for_mean=False):
        """Alphas × folds."""

        def error(alpha, train, valid):
            misses = self.fitted(make_peer(alpha), train, is_for_mean).predict(self.inputs(train)) - self.frame["y"]
            return np.average(np.square(misses[valid]), weights=self.frame["w"][valid])

        return [[error(alpha, *fold) for fold in self.folds] for alpha in alphas]
