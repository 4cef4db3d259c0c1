"""What each rank runs for test_distributed.py. A failed assertion aborts the job."""

import contextlib
import io
import signal
import sys

import numpy as np
import pytest
from mpi4py import MPI

import tinygrad_edu as te
from tests.nn.networks import NETWORKS
from tests.train.models import Tagger, assert_same_state, blobs, mlp, noisy_network, tokens
from tinygrad_edu import nn, optim

COMM = MPI.COMM_WORLD
RANK, LAST = COMM.rank, COMM.size - 1
X, Y = blobs()


def assert_same_on_all_ranks(model):
    assert_same_state(model, COMM.bcast(model.state_dict()))


def equals_one_process(compile):
    for batch_size in (
        16,
        2,
        None,
    ):  # uneven shares with a short last batch; fewer rows than ranks; the full batch
        states = []
        for comm, seed in (
            (COMM, RANK),
            (None, 0),
        ):  # the other ranks' weights, rates and order must not count
            model = mlp(rng=seed)
            model.unused = nn.Parameter([1.0 + seed])
            history = te.fit(
                model, X, Y, epochs=3, batch_size=batch_size, optimizer=optim.AdamW(model.parameters(), 0.01 + seed),
                rng=seed, l2=0.01, clip_norm=0.5, validation_data=(X, Y), comm=comm, compile=compile,
            )  # fmt: skip
            states.append(model.state_dict() | {"losses": history.loss + history.val_loss})
        assert_same_state(*states, atol=1e-10)


def dropout_and_batch_norm(compile):
    model, alone = Tagger(), Tagger()
    te.fit(model, *tokens(), epochs=2, loss=nn.cross_entropy, comm=COMM, compile=compile)
    assert_same_on_all_ranks(model)
    assert len(set(COMM.allgather(model.dropout.rng.random()))) == COMM.size
    assert not np.array_equal(model.head.bias.data, alone.head.bias.data)

    rng = np.random.default_rng(0)
    model = noisy_network(rng)
    te.fit(model, X, Y, epochs=2, batch_size=4, loss=nn.cross_entropy, rng=rng, comm=COMM, compile=compile)
    assert_same_on_all_ranks(model)


def images_and_sequences(compile):
    for build, data in NETWORKS.values():
        shared, alone = build(RANK), build(0)
        for model, options in ((shared, {"comm": COMM, "compile": compile}), (alone, {"compile": False})):
            optimizer = optim.SGD(model.parameters(), 0.1)
            te.fit(model, *data, epochs=2, optimizer=optimizer, loss=nn.cross_entropy, rng=0, **options)
        assert_same_state(shared, alone, atol=1e-10)


def one_rank_stops_all():
    callback = (lambda history: len(history.loss) == 3) if RANK == LAST else None
    assert len(te.fit(mlp(), X, Y, epochs=9, callback=callback, comm=COMM).loss) == 3

    model, options = mlp(), {"validation_data": (X, (Y + 1) % 3), "patience": 2} if RANK == 0 else {}
    assert len(te.fit(model, X, Y, epochs=30, comm=COMM, rng=0, **options).loss) == 3
    assert_same_on_all_ranks(model)


def only_rank_0_shows_progress():
    with contextlib.redirect_stderr(io.StringIO()) as shown:
        te.fit(mlp(), X, Y, epochs=1, progress=True, comm=COMM)
    assert bool(shown.getvalue()) == (RANK == 0)


def fails_everywhere(message, x=X, y=Y, **options):
    model = mlp()
    with pytest.raises((Exception, KeyboardInterrupt)) as caught:
        te.fit(model, x, y, **{"epochs": 3} | options, comm=COMM)
    assert message in repr(caught.value)
    assert_same_on_all_ranks(model)


def one_rank_fails_all():
    def late_failure(z, y):
        calls.append(1 / (RANK != LAST or len(calls) < 3))
        return nn.cross_entropy(z, y)

    calls = []
    signal.signal(signal.SIGINT, signal.default_int_handler)
    fails_everywhere("ZeroDivisionError", loss=late_failure)
    fails_everywhere("ZeroDivisionError", callback=lambda history: 1 / RANK)
    fails_everywhere("ZeroDivisionError", callback=lambda history: 1 / (RANK + 3 - len(history.loss)))
    fails_everywhere("KeyboardInterrupt", callback=lambda history: RANK or signal.raise_signal(signal.SIGINT))
    fails_everywhere("missing value", x=X * (np.nan if RANK == LAST else 1))
    fails_everywhere("row 49", y=[*Y[:49], 7])
    fails_everywhere("differ in epochs", epochs=1 + RANK)
    fails_everywhere("differ in the data", x=X[RANK:], y=Y[RANK:])
    fails_everywhere("rows on rank 1 are not", x=np.roll(X, RANK, 0), y=np.roll(Y, RANK))
    te.fit(mlp(), X * (1 + 1e-7 * RANK), Y, epochs=1, comm=COMM)  # rounding is no difference
    fails_everywhere("diverged", loss=lambda z, y: z.mean() * (np.nan if RANK == LAST else 1))


if __name__ == "__main__":
    if sys.argv[1] == "crash":
        te.fit(mlp(), X, Y, epochs=3, callback=lambda history: 1 / RANK, comm=COMM)
    for scenario in (equals_one_process, dropout_and_batch_norm, images_and_sequences):
        scenario(compile=sys.argv[1] == "compiled")
    if sys.argv[1] == "plain":
        one_rank_stops_all()
        only_rank_0_shows_progress()
        one_rank_fails_all()
    print("finished")
