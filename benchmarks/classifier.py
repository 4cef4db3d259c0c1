"""Our `MLPClassifier` against scikit-learn's, on its digits."""

import importlib
import warnings

from .processes import fresh, interleave, seconds
from .report import duration

MODULES = {"ours": "tinygrad_edu.sklearn.estimators", "scikit-learn": "sklearn.neural_network"}
EPOCHS = 50


def fit(module: str) -> dict:
    """The first fit of a process: how long it takes, and its accuracy on a quarter of the images, held out."""
    from sklearn.datasets import load_digits
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.model_selection import train_test_split

    warnings.simplefilter("ignore", ConvergenceWarning)
    x, y = load_digits(return_X_y=True)
    x_train, x_test, y_train, y_test = train_test_split(x / 16, y, random_state=0)
    model = importlib.import_module(module).MLPClassifier(
        hidden_layer_sizes=(64,), batch_size=32, max_iter=EPOCHS, n_iter_no_change=EPOCHS, random_state=0
    )
    time = seconds(model.fit, x_train, y_train)
    return {"time": time, "accuracy": model.score(x_test, y_test), "epochs": model.n_iter_}


def run(report, args) -> None:
    """`fit` in a new process each time, so that compiling counts."""
    r = interleave(MODULES, min(args.rounds, 3), lambda module: fresh(fit, module))
    report.agree("the classifiers' numbers of epochs", {name: [f["epochs"]] for name, f in r.items()}, 0)
    report.agree("the classifiers' accuracies", {name: [f["accuracy"]] for name, f in r.items()}, 0.015)
    rows = {name: {"fit": duration(f["time"]), "accuracy": f"{f['accuracy']:.3f}"} for name, f in r.items()}
    speed = r["scikit-learn"]["time"] / r["ours"]["time"]
    rows["ours"]["speed"] = report.score("MLPClassifier: speed over scikit-learn", speed, 2)
    note = (
        f"Digits, 64 units, batch 32, {EPOCHS} epochs. It is the first fit of a process, compiling included."
    )
    report.table("MLPClassifier", note, rows)
