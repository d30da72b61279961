"""Training on a matrix with JAX, Keras, scikit-learn or anything else that takes arrays. It needs no torch."""

from mmapmatrix._load.arrays import Loader, MatrixDataset, SequenceDataset
from mmapmatrix._saving import make_public as _make_public

__all__ = ["Loader", "MatrixDataset", "SequenceDataset"]

_make_public(__name__, Loader, MatrixDataset, SequenceDataset)
