"""`MLPClassifier` and `MLPRegressor`: scikit-learn estimators, with that library's parameters, that train by `fit`."""

from .._extras import require

require("sklearn", extra="sklearn")

from .estimators import MLPClassifier, MLPRegressor  # noqa: E402  (the line above gives the better error)

__all__ = ["MLPClassifier", "MLPRegressor"]
