"""Training on a matrix with PyTorch."""

from mmapmatrix._base import require as _require
from mmapmatrix._pickles import make_public as _make_public

_require("torch", "torch")

from mmapmatrix.torch._buckets import BucketSampler  # noqa: E402
from mmapmatrix.torch._data_loader import Loader  # noqa: E402
from mmapmatrix.torch._dataset import MatrixDataset, SequenceDataset  # noqa: E402
from mmapmatrix.torch._mlp import MLPRegressor  # noqa: E402

__all__ = ["BucketSampler", "Loader", "MLPRegressor", "MatrixDataset", "SequenceDataset"]


_make_public(__name__, BucketSampler, Loader, MLPRegressor, MatrixDataset, SequenceDataset)
