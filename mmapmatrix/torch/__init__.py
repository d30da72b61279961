"""Training on a matrix with PyTorch."""

from mmapmatrix._extras import require as _require

_require("torch", "torch")

from mmapmatrix.torch._buckets import BucketSampler  # noqa: E402
from mmapmatrix.torch._dataset import MatrixDataset  # noqa: E402
from mmapmatrix.torch._loader import Loader  # noqa: E402
from mmapmatrix.torch._mlp import MLPRegressor  # noqa: E402

__all__ = ["BucketSampler", "Loader", "MLPRegressor", "MatrixDataset"]
