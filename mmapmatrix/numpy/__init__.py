"""Training on a matrix with JAX, Keras, scikit-learn or anything else that takes arrays. It needs no torch."""

from mmapmatrix._pickles import make_public as _make_public
from mmapmatrix.numpy._dataset import MatrixDataset, SequenceDataset
from mmapmatrix.numpy._loader import Loader

__all__ = ["Loader", "MatrixDataset", "SequenceDataset"]

_make_public(__name__, Loader, MatrixDataset, SequenceDataset)
