"""The estimators: what they take, how they train, and what they leave in their attributes."""

import math
import warnings
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neural_network
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score, r2_score
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, column_or_1d, validate_data

from .. import nn
from ..data.names import check_same_rows
from ..ops import Array
from ..train import History, fit
from .objective import EarlyEpsilonAdam, PenalizedNetwork, VelocitySGD, lbfgs
from .weights import LiveArrays

_TASKS = {"softmax": "multiclass", "logistic": "binary", "identity": "regression", "exp": "regression"}
_INPUTS = {"dtype": (np.float64, np.float32), "accept_sparse": "csr"}


def _is_stochastic(estimator: Any) -> bool:
    return bool(estimator.solver != "lbfgs")


@dataclass(eq=False, repr=False)
class _Estimator(BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: Any = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: Any = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: Any = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: int = 10
    max_fun: int = 15000

    _parameter_constraints: ClassVar[Any] = neural_network.MLPRegressor._parameter_constraints

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for up to `max_iter` epochs. With `warm_start`, carry on exactly where the last call stopped."""
        return self._fit(X, y, sample_weight, partial=False)

    @property
    def coefs_(self) -> list[Array]:
        """Each layer's weights, of shape (inputs, outputs)."""
        return LiveArrays([layer.weight for layer in self.model_.linears])

    @coefs_.setter
    def coefs_(self, matrices: list[Array]) -> None:
        self.coefs_[:] = matrices

    @property
    def intercepts_(self) -> list[Array]:
        """Each layer's biases."""
        return LiveArrays([layer.bias for layer in self.model_.linears])

    @intercepts_.setter
    def intercepts_(self, vectors: list[Array]) -> None:
        self.intercepts_[:] = vectors

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _fit(self, X: Any, y: Any, sample_weight: Any, partial: bool, classes: Any = None) -> Self:
        self._validate_params()
        if partial and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        fresh = not (hasattr(self, "model_") and (self.warm_start or partial))
        try:
            self._train(X, y, sample_weight, fresh, partial, classes)
        except Exception:
            if fresh:  # neither the old network nor an untrained one must answer for this call
                self.__dict__.pop("model_", None)
            raise
        return self

    def _train(self, X: Any, y: Any, sample_weight: Any, fresh: bool, partial: bool, classes: Any) -> None:
        check_same_rows({"X": X, "y": y, "sample_weight": sample_weight})
        X, y = validate_data(
            self, X, y, multi_output=True, y_numeric=not is_classifier(self), reset=fresh, **_INPUTS
        )
        y = y.toarray() if hasattr(y, "toarray") else y
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        targets, outputs, head = self._encode(y, fresh, partial, classes)
        weights = (
            None
            if sample_weight is None
            else _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        )
        if fresh:
            self._start(X, outputs, head)
        elif (asked := self._design(X, outputs, head)) != self._built:
            raise ValueError(
                f"training began with the layer sizes and activations {self._built}, and cannot carry on with "
                f"{asked}. To start afresh, call fit with warm_start=False"
            )
        self._objective.alpha, self._objective.weighted = float(self.alpha), weights is not None
        targets = targets if weights is None else np.column_stack([targets, weights])
        if self.solver == "lbfgs":
            result = lbfgs(
                self._objective, X, targets, maxiter=self.max_iter, maxfun=self.max_fun, gtol=self.tol
            )
            self.n_iter_, self.loss_, converged = min(result.nit, self.max_iter), result.fun, result.success
        else:
            converged = self._descend(X, targets, y, 1 if partial else self.max_iter) or partial
        if not converged:
            message = (
                f"{self.solver} had not converged after {self.n_iter_} iterations (max_iter={self.max_iter})"
            )
            warnings.warn(f"{message}; raise max_iter, or scale the data", ConvergenceWarning, stacklevel=4)

    def _design(self, X: Array, outputs: int, head: str) -> tuple[list[int], str, str]:
        return [X.shape[1], *np.ravel(self.hidden_layer_sizes).tolist(), outputs], self.activation, head

    def _start(self, X: Array, outputs: int, head: str) -> None:
        """Make the network, with the weights that scikit-learn would draw from the same `random_state`."""
        self._built = self._design(X, outputs, head)
        sizes = self._built[0]
        if min(sizes) <= 0:
            raise ValueError(f"hidden_layer_sizes must be > 0, got {self.hidden_layer_sizes}")
        logistic, random = self.activation == "logistic", check_random_state(self.random_state)
        model: Any = nn.MLP(sizes, "sigmoid" if logistic else self.activation, _TASKS[head], X.dtype)
        for layer in model.linears:
            bound = math.sqrt((2 if logistic else 6) / sum(layer.weight.shape))
            layer.weight.data = random.uniform(-bound, bound, layer.weight.shape[::-1]).T.copy()
            layer.bias.data = random.uniform(-bound, bound, layer.bias.shape)
        model.feature_names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        self.model_ = model
        self._split_seed, shuffle_seed = random.randint(2**31 - 1, size=2)
        self._objective, self._rng = PenalizedNetwork(self.model_, head), np.random.default_rng(shuffle_seed)
        self.n_layers_, self.n_outputs_, self.out_activation_ = len(sizes), outputs, head
        self.loss_curve_: list[float] = []
        self.t_ = self._stale = 0
        self._settings: Any = None
        self.best_loss_: Any = None
        self.validation_scores_: Any = None
        self.best_validation_score_: Any = None

    def _choose_optimizer(self) -> None:
        """Keep the optimizer from the last call, unless its settings have been changed."""
        nesterov = bool(self.nesterovs_momentum and self.momentum)
        kind, *options = settings = (
            (VelocitySGD, self.learning_rate_init, self.momentum, nesterov)
            if self.solver == "sgd"
            else (EarlyEpsilonAdam, self.learning_rate_init, (self.beta_1, self.beta_2), self.epsilon)
        )
        if settings != self._settings:
            self._optimizer, self._settings = kind(self.model_.parameters(), *options), settings

    def _descend(self, X: Array, targets: Array, y: Array, epochs: int) -> bool:
        """Train through `fit`, and return whether it converged."""
        self._choose_optimizer()
        rows, held_out, best, converged = X.shape[0], None, None, False
        if self.early_stopping:
            X, targets, held_out = self._hold_out(X, targets, y)
        self.n_iter_ = 0

        def after_epoch(history: History) -> bool:
            nonlocal best, converged
            self.n_iter_, self.t_, self.loss_ = self.n_iter_ + 1, self.t_ + len(targets), history.loss[-1]
            self.loss_curve_.append(self.loss_)
            if self.verbose:
                print(f"Iteration {self.n_iter_}, loss = {self.loss_:.8f}")
            gain = self._loss_gain() if held_out is None else self._score_gain(*held_out)
            if held_out is not None and gain > 0:
                best = self.model_.state_dict()
            self._stale = self._stale + 1 if gain < self.tol else 0
            converged = self._adjust_rate()
            return converged

        size = min(200, rows) if self.batch_size == "auto" else self.batch_size
        # Left alone, fit starts plain, which keeps a resumed run exact. A long run in one piece need not wait.
        at_once = not self.warm_start and epochs > 1 and epochs * rows >= 1000 * min(size, rows)
        fit(
            self._objective, X, targets, epochs=epochs, batch_size=size, optimizer=self._optimizer,
            shuffle=self.shuffle, rng=self._rng, callback=after_epoch, progress=False, compile=at_once or None,
            join_last_batch=False,
        )  # fmt: skip
        if best is not None:
            self.model_.load_state_dict(best)
        return converged

    def _hold_out(self, X: Array, targets: Array, y: Array) -> tuple[Array, Array, tuple[Array, Array, Any]]:
        """Split off `validation_fraction` of the rows: the same ones on each warm start."""
        # A class of one, or more classes than held-out rows, cannot be split in proportion.
        counts = np.unique(y, return_counts=True)[1] if is_classifier(self) and y.ndim == 1 else [0]
        proportional = min(counts) > 1 and len(counts) <= len(y) * min(
            self.validation_fraction, 1 - self.validation_fraction
        )
        kept, held = train_test_split(
            np.arange(len(y)), test_size=self.validation_fraction, random_state=self._split_seed,
            stratify=y if proportional else None,
        )  # fmt: skip
        if len(held) < 2:
            raise ValueError("The validation set is too small. Raise validation_fraction, or give more rows")
        if self.validation_scores_ is None:
            self.validation_scores_ = []
        self.best_validation_score_ = -math.inf
        return (
            X[kept],
            targets[kept],
            (X[held], y[held], targets[held, -1] if self._objective.weighted else None),
        )

    def _loss_gain(self) -> float:
        """How far this epoch's loss is below the lowest before it."""
        lowest = math.inf if self.best_loss_ is None else self.best_loss_
        self.best_loss_ = min(lowest, self.loss_)
        return float(lowest - self.loss_)

    def _score_gain(self, X: Array, y: Array, weights: Any) -> float:
        """How far this epoch's validation score is above the highest before it."""
        metric = accuracy_score if is_classifier(self) else r2_score
        score, highest = (
            metric(y, self._decode(self._outputs(X)), sample_weight=weights),
            self.best_validation_score_,
        )
        self.validation_scores_.append(score)
        self.best_validation_score_ = max(highest, score)
        return float(score - highest)

    def _adjust_rate(self) -> bool:
        """Follow `learning_rate` after an epoch, and return whether training has converged."""
        policy = self.learning_rate if self.solver == "sgd" else "constant"
        if policy == "invscaling":
            self._optimizer.lr = self.learning_rate_init / (self.t_ + 1) ** self.power_t
        if self._stale <= self.n_iter_no_change:
            return False
        self._stale = 0
        if policy == "adaptive" and self._optimizer.lr > 1e-6:
            self._optimizer.lr /= 5
            return False
        return True

    def _outputs(self, X: Array) -> Array:
        outputs = self.model_.predict(X)
        return np.exp(outputs) if self.out_activation_ == "exp" else outputs

    def _checked(self, X: Any) -> Array:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUTS)

    def predict(self, X: Any) -> Array:
        """The predicted class, or value, for each row of `X`."""
        X = self._checked(X)
        return self._decode(self._outputs(X))


class MLPClassifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """A multilayer perceptron that classifies, with the parameters of `sklearn.neural_network.MLPClassifier`.

    Once fitted, `model_` is the `nn.MLP` inside.
    """

    def _encode(self, y: Array, fresh: bool, partial: bool, classes: Any) -> tuple[Array, int, str]:
        """The targets to train on, the number of outputs, and the output activation."""
        check_classification_targets(y)
        if fresh and partial and classes is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        if fresh:
            several = type_of_target(y).startswith("multilabel")
            self._binarizer = LabelBinarizer().fit(classes if partial and not several else y)
            self.classes_ = self._binarizer.classes_
        known, found = set(self.classes_), set(unique_labels(y))
        if classes is not None and set(unique_labels(classes)) != known:
            raise ValueError(f"`classes={classes}` is not the same as on the last call, {self.classes_}")
        if not (found <= known if partial else found == known):
            raise ValueError(f"y has the classes {unique_labels(y)}, but training began with {self.classes_}")
        if self._binarizer.y_type_ == "multiclass":
            return np.reshape(np.searchsorted(self.classes_, y), (-1, 1)), len(self.classes_), "softmax"
        targets = self._binarizer.transform(y)
        return targets, targets.shape[1], "logistic"

    def _decode(self, outputs: Array) -> Array:
        return self._binarizer.inverse_transform(outputs[:, 0] if self.n_outputs_ == 1 else outputs)

    @available_if(_is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch. The first call needs `classes`: every class that will ever be seen."""
        return self._fit(X, y, sample_weight, partial=True, classes=classes)

    def predict_proba(self, X: Any) -> Array:
        """For each row of `X`, the probability of each of `classes_`."""
        p = self._outputs(self._checked(X))
        return np.hstack([1 - p, p]) if self.n_outputs_ == 1 else p

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(eq=False, repr=False, kw_only=True)
class MLPRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A multilayer perceptron that predicts numbers, with the parameters of `sklearn.neural_network.MLPRegressor`.

    Once fitted, `model_` is the `nn.MLP` inside.
    """

    loss: str = "squared_error"

    def _encode(self, y: Array, fresh: bool, partial: bool, classes: Any) -> tuple[Array, int, str]:
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"loss='poisson' needs targets of 0 or more, and y has {y.min()}")
        targets = y.reshape(len(y), -1)
        return targets, targets.shape[1], {"squared_error": "identity", "poisson": "exp"}[self.loss]

    def _decode(self, outputs: Array) -> Array:
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    @available_if(_is_stochastic)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch."""
        return self._fit(X, y, sample_weight, partial=True)
