"""The network's places and embeddings, against plain NumPy and torch."""

import numpy as np
import pytest
import torch

from mmapmatrix._load.features import Spec
from mmapmatrix._models.network_batches import searched_places
from mmapmatrix._models.network_inputs import Bins
from mmapmatrix._models.network_layers import NumberEmbeddings, interpolated, looked_up
from mmapmatrix._native import kernels


def random_edges(random, columns):
    """Columns of 1 to 53 edges, padded with infinities."""
    edges = np.sort(random.normal(size=(columns, 53)).astype(np.float32)).astype(np.float64)
    return np.where(np.arange(53) < np.resize([53, 1, 2, 33, 17], columns)[:, np.newaxis], edges, np.inf)


def bins_of(edges, has_gaps=True):
    spec = Spec(tuple(f"x{at}" for at in range(len(edges))), "y")
    return Bins(spec, edges, np.zeros(len(edges)), np.full(len(edges), has_gaps))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint64"])
@pytest.mark.parametrize("order", "CF")
def test_a_place_interpolates_between_the_edges(dtype, order):
    random = np.random.default_rng(0)
    edges, values = random_edges(random, 37), random.normal(0, 2, (61, 37))
    values[0], values[1] = edges[:, 0], edges[:, :2].max(axis=1, where=np.isfinite(edges[:, :2]), initial=-9)
    values = np.asarray(np.abs(values) if dtype == "uint64" else values, dtype, order)
    finite = [row[np.isfinite(row)] for row in edges]
    expected = [np.interp(column, row, np.arange(len(row))) for column, row in zip(values.T, finite, strict=True)]
    np.testing.assert_allclose(bins_of(edges).places(values), np.transpose(expected), atol=1e-5)


@pytest.mark.parametrize("has_gaps", [True, False])
def test_a_gpu_finds_the_places_that_the_kernel_does(has_gaps):
    random = np.random.default_rng(0)
    edges, values = random_edges(random, 5), random.normal(0, 2, (90, 5))
    values[:53], values[-1], values[-2] = np.where(np.isfinite(edges), edges, 1e30).T, np.nan, 0
    bins = bins_of(edges, has_gaps)
    places = bins.places(values)
    np.testing.assert_array_equal(places[-1], 53 if has_gaps else places[-2])
    np.testing.assert_array_equal(searched_places(*map(torch.tensor, (values, bins.edges, bins.missing))), places)


def test_an_infinity_is_refused_by_name():
    with pytest.raises(ValueError, match="x1.*infinit|infinit.*x1"):
        bins_of(random_edges(np.random.default_rng(0), 2)).places(np.array([[0, -np.inf]]))


@pytest.mark.usefixtures("kernel")
@pytest.mark.parametrize("size", [1, 2, 3, 4, 8, 11])
def test_the_kernels_give_torchs_embeddings_and_gradients(size):
    random = np.random.default_rng(size)
    counts = random.integers(1, 9, 35)
    starts = torch.tensor(np.append(0, counts.cumsum()))
    places = torch.tensor(np.vstack([random.uniform(0, counts - 1, (20, 35)), counts - 1, 0 * counts]).astype("f4"))
    table = torch.tensor(random.normal(size=(counts.sum(), size)).astype("f4"), requires_grad=True)
    upstream = torch.tensor(random.normal(size=(22, 35 * size)).astype("f4"))
    ours, theirs = (each(places, starts, table) for each in (looked_up, interpolated))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(each, table, upstream) for each in (ours, theirs)))


@pytest.mark.parametrize("place", [-0.5, 2.5, np.nan, np.inf])
def test_a_place_outside_its_table_is_refused(place):
    lookup = np.array([[place, 0]], "f4"), np.array([0, 3, 9])
    table, cells = np.zeros((9, 2), "f4"), np.zeros((1, 4), "f4")
    for call, arrays in ((kernels.interpolate, (table, cells)), (kernels.add_interpolated, (cells, table))):
        with pytest.raises(ValueError, match="outside its table"):
            call(*lookup, *arrays)


def test_the_table_gives_the_sum_over_all_bins():
    """The dense form of the paper: each bin's vector times the share of the bin that lies below the value."""
    random = np.random.default_rng(0)
    edges, values = np.sort(random.normal(size=(3, 9))), random.normal(0, 2, (50, 3))
    numbers = NumberEmbeddings(edges, np.zeros(3), np.ones(3), 4).requires_grad_(False)
    numbers.slopes.zero_()
    numbers.steps.copy_(torch.tensor(random.normal(size=(3, 9, 4))))
    vectors = numbers.table()[:, :-1].diff(dim=1).numpy()
    np.testing.assert_allclose(vectors / numbers.steps[:, 1:].numpy(), vectors[0, 0, 0] / numbers.steps[0, 1, 0], 1e-2)
    shares = ((values[:, :, np.newaxis] - edges[:, :-1]) / np.diff(edges)).clip(0, 1)
    expected = numbers.table()[:, 0].numpy() + np.einsum("rcb,cbe->rce", shares, vectors)
    found = numbers(torch.from_numpy(bins_of(edges).places(values)))
    np.testing.assert_allclose(found, expected.reshape(50, -1), atol=1e-4)
