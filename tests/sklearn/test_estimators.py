import copy
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets, neural_network
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.train.models import blobs, peak_bytes
from tinygrad_edu.sklearn.estimators import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = blobs(60)
NAMES = np.array(["owl", "cat", "eel"])[Y]
TARGETS = {
    "multiclass": (MLPClassifier, NAMES),
    "binary": (MLPClassifier, Y == 1),
    "multilabel": (MLPClassifier, (X[:, :3] > 0).astype(int)),
    "regression": (MLPRegressor, X[:, 0] ** 2),
    "several outputs": (MLPRegressor, X[:, :2] ** 2),
}


@parametrize_with_checks([E(max_iter=12, learning_rate_init=0.03) for E in (MLPClassifier, MLPRegressor)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
def test_parameters_and_defaults_are_scikit_learns(estimator):
    assert (
        estimator().get_params().items() >= getattr(neural_network, estimator.__name__)().get_params().items()
    )


def assert_same_fit(task, sample_weight=None, atol=1e-9, **options):
    (estimator, y), options = TARGETS[task], {"max_iter": 15, "batch_size": 25, "alpha": 0.1} | options
    ours, theirs = (
        kind(hidden_layer_sizes=(6, 5), shuffle=False, random_state=0, **options).fit(X, y, sample_weight)
        for kind in (estimator, getattr(neural_network, estimator.__name__))
    )
    for a, b in zip(ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True):
        np.testing.assert_allclose(a, b, atol=atol)
    assert (ours.n_iter_, ours.out_activation_) == (theirs.n_iter_, theirs.out_activation_)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    if task != "several outputs":  # there scikit-learn reports a mean over outputs, but descends their sum
        assert ours.loss_ == pytest.approx(theirs.loss_)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("sample_weight", [None, np.arange(60) % 4])
def test_without_shuffling_the_weights_are_scikit_learns(task, sample_weight):
    assert_same_fit(task, sample_weight)


@pytest.mark.parametrize(
    "options",
    [
        {"activation": "logistic", "beta_1": 0.5, "beta_2": 0.9, "epsilon": 1e-3},
        {"activation": "identity", "batch_size": "auto"},
        {"tol": 0.01, "n_iter_no_change": 3},
        {"solver": "sgd", "momentum": 0},
        {"solver": "sgd", "nesterovs_momentum": False, "learning_rate": "invscaling", "power_t": 0.2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1},
        {"solver": "lbfgs", "activation": "tanh"},
    ],
    ids=str,
)
def test_each_parameter_means_what_it_does_in_scikit_learn(options):
    assert_same_fit("multiclass", **options)


def test_the_poisson_loss():
    assert_same_fit("regression", loss="poisson")


@pytest.mark.parametrize(
    ("estimator", "load"),
    [
        (MLPClassifier, datasets.load_digits),
        (MLPClassifier, datasets.load_breast_cancer),
        (MLPRegressor, datasets.load_diabetes),
    ],
)
def test_scores_match_over_five_seeds(estimator, load):
    x, y = load(return_X_y=True)
    x, x_test, y, y_test = train_test_split(
        scale(x), scale(y) if estimator is MLPRegressor else y, random_state=0
    )
    options = {"hidden_layer_sizes": 32, "max_iter": 20, "learning_rate_init": 0.005}
    ours, theirs = (
        np.mean([kind(random_state=seed, **options).fit(x, y).score(x_test, y_test) for seed in range(5)])
        for kind in (estimator, getattr(neural_network, estimator.__name__))
    )
    assert ours == pytest.approx(theirs, abs=0.01)


def test_early_stopping_keeps_the_best_epoch():
    options = {
        "early_stopping": True,
        "validation_fraction": 0.3,
        "learning_rate_init": 0.1,
        "random_state": 0,
    }
    full = MLPRegressor(n_iter_no_change=3, **options).fit(X, Y)
    best = np.argmax(full.validation_scores_) + 1
    assert full.n_iter_ == best + 4 and full.best_validation_score_ == max(full.validation_scores_)
    np.testing.assert_array_equal(
        full.predict(X), MLPRegressor(max_iter=best, **options).fit(X, Y).predict(X)
    )
    assert MLPClassifier(**options).fit(X, NAMES).best_validation_score_ > 0.7


def test_a_warm_start_and_partial_fit_carry_on_exactly():
    whole, warm, partial = (MLPClassifier(batch_size=16, random_state=0, max_iter=n) for n in (6, 3, 1))
    whole.fit(X, NAMES)
    warm = pickle.loads(pickle.dumps(warm.set_params(warm_start=True).fit(X, NAMES))).fit(X, NAMES)
    for _ in range(6):
        partial.partial_fit(X, NAMES, classes=["eel", "owl", "cat"])
    for other in (warm, partial):
        np.testing.assert_array_equal(other.predict_proba(X), whole.predict_proba(X))
        assert other.loss_curve_ == whole.loss_curve_


def test_partial_fit_takes_some_of_the_classes_but_no_new_one():
    with pytest.raises(ValueError, match="classes must be passed"):
        MLPClassifier().partial_fit(X, Y)
    model = MLPClassifier().partial_fit(X[:1], Y[:1], classes=[0, 1, 2])
    assert model.predict_proba(X).shape == (60, 3)
    with pytest.raises(ValueError, match="began with"):
        model.partial_fit(X, Y + 1)


def test_weights_can_be_assigned():
    source, other = (MLPRegressor(max_iter=1, random_state=seed).fit(X, Y) for seed in (0, 1))
    other.coefs_, other.intercepts_ = source.coefs_, source.intercepts_
    np.testing.assert_array_equal(other.predict(X), source.predict(X))


def test_one_layers_weights_can_be_assigned_or_edited_as_in_scikit_learn():
    def edited(kind):
        model = kind(hidden_layer_sizes=(3,), max_iter=2, shuffle=False, random_state=0).fit(X, Y)
        coefs, kept = model.coefs_, copy.deepcopy(model.coefs_)
        model.predict(X)
        coefs[1] = np.array([[1.0], [2], [3]])
        model.intercepts_[-1] = np.array([5.0])
        model.coefs_[0] *= 2
        model.coefs_[0][1] = 0
        model.intercepts_[:1] = [np.ones(3)]
        kept[1] = np.zeros((3, 1))
        return model

    ours = edited(MLPRegressor)
    np.testing.assert_allclose(ours.predict(X), edited(neural_network.MLPRegressor).predict(X))
    with pytest.raises(ValueError, match=r"shapes \[\(3, 1\)\] here, not \[\(1, 3\)\]"):
        ours.coefs_[1] = np.ones((1, 3))


def test_lbfgs_makes_a_sparse_matrix_dense_a_block_at_a_time():
    x = sparse.random(400, 50_000, density=1e-3, format="csr", random_state=np.random.default_rng(0))
    options = {"hidden_layer_sizes": (), "solver": "lbfgs", "max_iter": 2, "random_state": 0}
    ours, theirs = MLPRegressor(**options), neural_network.MLPRegressor(**options)
    y, weights = np.arange(400) % 3, np.arange(400) % 4
    assert peak_bytes(lambda: ours.fit(x, y, weights)) < 80e6  # dense, x takes 160 MB
    np.testing.assert_allclose(ours.coefs_[0], theirs.fit(x, y, weights).coefs_[0], atol=1e-9)


def test_a_tables_labels_are_heeded():
    table, y = pd.DataFrame(X, columns=list("abcd")), pd.Series(Y)
    with pytest.raises(ValueError, match="same index in different orders"):
        MLPClassifier().fit(table, y[::-1])
    model = MLPClassifier(max_iter=1).fit(table, y)
    np.testing.assert_array_equal(model.model_.predict(table[list("dcba")]), model.predict_proba(table))


def test_running_out_of_epochs_warns_and_a_failed_fit_leaves_nothing_behind():
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        model = MLPRegressor(max_iter=2, random_state=0).fit(X, Y)
    with pytest.raises(FloatingPointError, match="learning rate"):
        model.set_params(solver="sgd", learning_rate_init=100, max_iter=50).fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_parallel_grid_search_over_a_pipeline_with_a_table_and_text_labels():
    table = pd.DataFrame(X, columns=list("abcd"))
    pipeline = make_pipeline(StandardScaler(), MLPClassifier(max_iter=20, random_state=0))
    search = GridSearchCV(pipeline, {"mlpclassifier__learning_rate_init": [1e-7, 0.02]}, cv=2, n_jobs=2)
    search = pickle.loads(pickle.dumps(search.fit(table, pd.Series(NAMES))))
    assert search.best_index_ == 1 and np.mean(search.predict(table) == NAMES) > 0.85


def test_importing_without_scikit_learn_gives_the_install_command():
    code = "import sys; sys.modules['sklearn'] = None; import tinygrad_edu.sklearn.estimators"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert 'pip install ".[sklearn]"' in result.stderr


@pytest.mark.parametrize(
    "change", [{"activation": "tanh"}, {"hidden_layer_sizes": (3,)}, {"loss": "poisson"}]
)
def test_a_warm_start_does_not_ignore_a_change_of_network(change):
    x, y = np.eye(4), np.arange(4.0)
    estimator = MLPRegressor((2,), warm_start=True).partial_fit(x, y)
    before = estimator.predict(x)
    with pytest.raises(ValueError, match="warm_start=False"):
        estimator.set_params(**change).fit(x, y)
    assert np.array_equal(estimator.predict(x), before)
