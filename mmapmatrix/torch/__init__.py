"""Training on a matrix with PyTorch."""

from mmapmatrix._base import require as _require
from mmapmatrix._pickles import alias_module as _alias_module
from mmapmatrix._saving import make_public as _make_public

_require("torch", "torch")

from mmapmatrix._load.tensors import (  # noqa: E402
    BucketSampler,
    Loader,
    MatrixDataset,
    SequenceDataset,
)
from mmapmatrix._models.network import MLPClassifier, MLPRegressor  # noqa: E402

__all__ = ["BucketSampler", "Loader", "MLPClassifier", "MLPRegressor", "MatrixDataset", "SequenceDataset"]


_make_public(__name__, BucketSampler, Loader, MLPClassifier, MLPRegressor, MatrixDataset, SequenceDataset)


_alias_module(f"{__name__}._mlp", MLPRegressor)
