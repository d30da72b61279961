"""An example of a model: it predicts the training mean, times a setting."""

import numpy as np

from mmapmatrix._models.estimator import Regressor
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.moments import measure_examples


class MeanRegressor(Regressor):
    _KIND = "MeanRegressor"

    def __init__(self, factor=1.0):
        self.factor = factor

    def fit(self, matrix, y=None, *, target=None, features=None, exclude=None, sample_weight=None):
        examples = Examples.to_fit(matrix, y, target, features, exclude, sample_weight)
        measures = measure_examples(examples.encoder(), progress=False)  # a reduction
        self._remember(examples.spec, measures.stats.mean, measures.rows, len(examples.view) - measures.rows)
        self._restore({"levels": self.factor * measures.stats.mean[examples.spec.width :]})
        return self

    def _predict_batch(self, inputs):
        return np.tile(self.levels_, (len(inputs), 1))

    def _arrays(self):
        return {"levels": self.levels_}

    def _restore(self, arrays):
        self.levels_ = arrays["levels"]
