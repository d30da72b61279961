"""Products and solves from codes, against the same with the categories widened."""

import numpy as np
import pandas as pd
import pytest

from mmapmatrix._models.design import CodedEncoder, Design, reduce_batches
from mmapmatrix._models.examples import Examples
from mmapmatrix._models.gram import Gram
from mmapmatrix._models.moments import measure_examples
from mmapmatrix._models.solvers import used_inputs
from mmapmatrix._native import kernels


class Case:
    def __init__(self, seed, sizes, numbers, gaps):
        rng, rows = np.random.default_rng(seed), 400
        columns = {f"x{at}": rng.normal(5, 2, rows) for at in range(numbers)}
        columns |= {f"c{at}": pd.Categorical(rng.integers(0, size, rows).astype(str)) for at, size in enumerate(sizes)}
        frame = pd.DataFrame(columns)[rng.permutation(list(columns))]
        frame = frame.mask(rng.random(frame.shape) < gaps).assign(y=rng.normal(size=rows))
        examples = Examples.to_fit(frame, None, "y", None, None, None)
        self.spec, self.encoder = examples.spec, CodedEncoder(examples.view, examples.spec)
        inputs = examples.encoder().read(examples.view).inputs
        self.stats = measure_examples(self.encoder, False).stats
        self.inputs, means = inputs, np.nanmean(inputs, axis=0)
        self.design, self.rng, self.weights = Design(self.spec, means), rng, rng.random(rows) + 0.1
        centred = np.where(np.isnan(inputs), means, inputs) - means * self.spec.is_numeric
        self.x = np.column_stack([np.ones(rows), centred])
        self.square = self.x.T * self.weights @ self.x

    def hessian(self, weights=None):
        weights = self.weights if weights is None else weights

        def add(gram, batch, first):
            gram.add(self.design.rows(batch), weights[first : first + len(batch)])

        layout = self.design.layout
        gram = reduce_batches(self.encoder, lambda: Gram(layout), add, Gram.merge, "", cells=Gram.cells(layout))
        return self.design.hessian(gram)


@pytest.fixture(
    params=[((), 11, 0), ((), 3, 0.1), ((7,), 0, 0.1), ((3, 20, 5), 2, 0), ((3, 20, 5), 9, 0.1), ((4, 4), 1, 0.4)],
    ids=str,
)
def case(request):
    return Case(0, *request.param)


def test_moments(case):
    np.testing.assert_allclose(case.stats.mean[:-1], np.nanmean(case.inputs, axis=0))
    np.testing.assert_allclose(case.stats.std[:-1], np.nanstd(case.inputs, axis=0))


@pytest.mark.parametrize("shape", [(), (2,), (6,)])
def test_products(case, shape):
    batch = case.encoder.read(case.encoder.view)
    w, r = case.rng.normal(size=(case.x.shape[1], *shape)), case.rng.normal(size=(len(case.x), *shape))
    np.testing.assert_allclose(case.design.rows(batch).times(w), case.x @ w, atol=1e-11)
    np.testing.assert_allclose(case.design.rows(batch).transposed_times(r), case.x.T @ r, atol=1e-11)
    assert not case.design.rows(batch.only(slice(0))).transposed_times(r[:0]).any()


def test_the_hessian(case):
    hessian, w = case.hessian(), case.rng.normal(size=(len(case.square), 2))
    np.testing.assert_allclose(hessian.dense(), case.square, atol=1e-10)
    np.testing.assert_allclose(hessian.diagonal(), case.square.diagonal())
    np.testing.assert_allclose(hessian.times(w), case.square @ w, atol=1e-10)
    signed = case.weights - 0.6
    np.testing.assert_allclose(case.hessian(signed).dense(), case.x.T * signed @ case.x, atol=1e-10)


@pytest.mark.parametrize("alpha", [0, 2.0])
def test_the_inverse(case, alpha):
    is_free = np.append(True, used_inputs(case.spec, case.design.means, alpha, True))
    l2, free = np.append(0, np.full(case.spec.width, alpha)), np.ix_(is_free, is_free)
    inverse, wanted = case.hessian().inverse(l2, is_free), np.zeros_like(case.square)
    wanted[free] = np.linalg.inv((case.square + np.diag(l2))[free])
    np.testing.assert_allclose(inverse.times(np.eye(len(wanted))), wanted, atol=1e-11)
    np.testing.assert_allclose(inverse.diagonal(), wanted.diagonal(), atol=1e-11)
    assert inverse.rank == is_free.sum()
    assert not inverse.is_collinear.any()


def test_a_singular_hessian_has_a_generalized_inverse(case):
    inverse = case.hessian().inverse(0, np.ones(len(case.square), bool))
    np.testing.assert_allclose(case.square @ inverse.times(case.square), case.square, atol=1e-9)
    assert inverse.rank == np.linalg.matrix_rank(case.x)
    assert inverse.is_collinear[1:].tolist() == (~case.spec.is_numeric).tolist()


@pytest.mark.parametrize(("l1", "l2"), [(1e-3, 0), (1.0, 0), (5.0, 2.0), (1e4, 0), (0, 1.0)])
def test_descent_meets_the_conditions_of_a_minimum(case, l1, l2):
    penalized = np.append(0, case.rng.random(case.spec.width) + 0.5)
    right = case.x.T @ (case.weights * (case.x @ case.rng.normal(size=len(penalized)) + case.rng.normal(size=400)))
    w = case.hessian().descend(right, l1 * penalized, l2 * penalized, penalized >= 0, 0 * penalized)
    pulls = right - case.square @ w - l2 * penalized * w
    np.testing.assert_allclose(pulls[w != 0], (l1 * penalized * np.sign(w))[w != 0], atol=1e-5)
    assert (np.abs(pulls) <= l1 * penalized + 1e-5).all()


def test_the_kernels_refuse_levels_that_are_out_of_range():
    for level in (-1, 4):
        with pytest.raises(ValueError, match="no such level"):
            kernels.add_level_sums(np.array([[level]], np.int32), np.ones((1, 1)), np.ones(1), np.zeros((4, 1)))
    with pytest.raises(ValueError, match="no such level"):
        kernels.add_level_pairs(np.array([[0, 1]], np.int32), np.ones(1), np.zeros((4, 2)))
