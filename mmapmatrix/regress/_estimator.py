"""What scikit-learn's tools ask of an estimator. Nothing here imports it unless it is the one that asks."""

import inspect
import sys
from typing import Any, Self

import numpy as np

from mmapmatrix._base import listed, quoted


class Estimator:
    """The settings are the arguments of `__init__`, kept as given under their own names."""

    _estimator_type = "regressor"  # how scikit-learn told before 1.6

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The settings, by name.

        Args:
            deep: Changes nothing, as no setting is an estimator. scikit-learn passes it.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor(alpha=2.0).get_params()
        {'alpha': 2.0, 'fit_intercept': True}
        """
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def set_params(self, **settings: Any) -> Self:
        """Change some settings, for the next `fit`.

        Args:
            settings: Their new values, by name.

        >>> from mmapmatrix.regress import LinearRegressor
        >>> LinearRegressor().set_params(alpha=2.0)
        LinearRegressor(alpha=2.0)
        """
        known = list(self.get_params())
        if unknown := [name for name in settings if name not in known]:
            raise ValueError(
                f"{type(self).__name__} has no setting {quoted(unknown[0])}, only {listed(known, 12)}"
            )
        for name, value in settings.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        changed = [
            f"{name}={value!r}"
            for name, value in self.get_params().items()
            if not np.array_equal(value, defaults[name].default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_features_in_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, RegressorTags, Tags, TargetTags

        return Tags(
            estimator_type="regressor",
            target_tags=TargetTags(required=True, multi_output=True),
            regressor_tags=RegressorTags(),
            input_tags=InputTags(allow_nan=True),
        )

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            # Where scikit-learn is in use, its own kind of ValueError, which its tools catch.
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", ValueError)
            raise error(f"this {type(self).__name__} is not fitted yet; call fit first")
