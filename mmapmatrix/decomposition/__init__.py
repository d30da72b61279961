"""Principal components of a matrix of any size, with NumPy alone."""

from mmapmatrix._models.pca import PCA
from mmapmatrix._saving import make_public as _make_public

__all__ = ["PCA"]

_make_public(__name__, PCA)
