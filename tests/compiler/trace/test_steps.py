"""Training steps, in the many styles that people write them."""

import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_edu as te
from tests.compiler.harness import X, batch, compiles, mlp, outcome, play, runs_plain, training
from tinygrad_edu import nn, optim


@settings(max_examples=20)
@given(
    sizes=st.lists(st.integers(1, 9), min_size=2, max_size=4),
    rows=st.integers(1, 9),
    activation=st.sampled_from(["relu", "tanh", "sigmoid", "gelu", "elu", "softplus", "identity"]),
    task=st.sampled_from(["regression", "binary", "multiclass"]),
    kind=st.sampled_from([optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop]),
    l2=st.sampled_from([0, 0.01]),
)
def test_compiled_and_plain_steps_agree(sizes, rows, activation, task, kind, l2):
    sizes = [*sizes[:-1], sizes[-1] + (task == "multiclass")]

    def scenario(jit):
        model, rng = nn.MLP(sizes, activation, task, np.float64, rng=0), np.random.default_rng(0)
        opt = kind(model.parameters(), lr=0.01)

        @jit
        def step(x, y):
            opt.zero_grad()
            loss = model.loss(x, y, l2=l2)
            loss.backward()
            opt.step()
            return loss

        for _ in range(3):
            y = rng.integers(0, sizes[-1], rows) if task == "multiclass" else rng.random((rows, sizes[-1]))
            yield step(rng.normal(size=(rows, sizes[0])), y), model.parameters(), opt

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 3, [])


@compiles(traces=1)
def test_the_learning_rate_changes_without_recompiling(jit):
    model, opt, step = training(jit, kind=optim.Adam)
    schedule = optim.CosineAnnealingLR(opt, 10)
    for opt.lr in (0.5, np.float32(0.25), 1, 0):
        yield step(*batch()), model
    for _ in range(10):
        schedule.step()
        yield step(*batch()), model


@compiles(traces=3)
def test_other_settings_of_the_optimizer(jit):
    model, opt, step = training(jit, momentum=0.9)
    for opt.momentum in (0.9, 0.8, 0.7, 0.0, 0.6):
        yield step(*batch()), model


@compiles(traces=3)
def test_eval_loading_plain_steps_and_a_short_batch(jit):
    layers = nn.Linear(3, 4, dtype=float, rng=0), nn.BatchNorm1d(4, dtype=float), nn.Dropout(0.5, rng=1)
    model, opt, step = training(jit, nn.Sequential(*layers), momentum=0.5)
    saved = model.state_dict(), opt.state_dict()
    for _ in range(2):
        yield step(*batch()), step(*batch(5)), model
        model.eval()
        yield step(*batch()), model
        model.train()
        getattr(step, "__wrapped__", step)(*batch())
        yield step(*batch()), model
        model.load_state_dict(saved[0])
        opt.load_state_dict(saved[1])


@compiles(traces=1)
def test_dropout_draws_the_masks_of_the_plain_run(jit):
    layer = nn.Dropout(0.5, rng=0)
    f = jit(layer)
    masks = [f(np.ones(40)).data for _ in range(3)]
    assert len({mask.tobytes() for mask in masks}) == 3
    yield masks, layer(np.ones(40)), f(np.ones(40))
    layer.rng = np.random.default_rng(5)
    yield f(np.ones(40))


@compiles(traces=1)
def test_earlier_results_weights_and_gradients_are_left_alone(jit):
    model, _, step = training(jit)
    kept, weight = [], model[0].weight
    for i in range(4):
        kept.append((step(*batch(seed=i)), weight.grad, weight.data, weight.detach()))
    yield kept


@compiles(traces=1)
def test_a_graph_made_before_a_compiled_step_keeps_its_weights(jit):
    model, opt, step = training(jit)
    step(*batch())
    loss = model.loss(*batch())
    step(*batch())
    opt.zero_grad()
    loss.backward()
    yield model.parameters()


@pytest.mark.parametrize("first", [True, False])
@pytest.mark.parametrize(("index", "label"), [(0, 2), (0, -2), (5, 0), (-1, 0)])
def test_a_bad_label_or_index_gives_the_plain_error_and_leaves_the_weights(index, label, first):
    def scenario(jit):
        layers = nn.Dropout(0.3, rng=0), nn.Linear(3, 2, dtype=float, rng=0)
        model = nn.Sequential(nn.Embedding(5, 3, float, rng=0), *layers)
        _, opt, step = training(jit, model, optim.Adam)
        good = np.array([1, 1, 4]), np.array([0, 1, 1])
        if not first:
            yield step(*good)
        before = model.state_dict()
        error = outcome(step, np.array([1, index, 4]), np.array([0, label, 1]))
        assert error.startswith("ValueError")
        np.testing.assert_equal(model.state_dict(), before)
        yield error, opt, step(*good), model

    log = play(scenario)
    assert log.traces == 1 and not log.warnings


@compiles(traces=2)
def test_sgd_by_hand_on_data_and_grad(jit):
    model = mlp()

    @jit
    def step(x, y, lr):
        loss = model.loss(x, y)
        loss.backward()
        for p in model.parameters():
            np.clip(p.grad, -0.1, 0.1, out=p.grad)
            p.data -= lr * p.grad
            p.grad.fill(0)
        return loss.item(), float(loss), loss.data, loss.numpy()

    for i in range(12):
        yield step(*batch(), 0.1 / (1 + i)), model.parameters()


@compiles(traces=1)
def test_sgd_by_hand_under_no_grad(jit):
    w, b = te.tensor(np.ones(3), requires_grad=True), te.tensor(0.0, requires_grad=True)

    @jit
    def step(x, y):
        nonlocal w, b
        w.grad = b.grad = None
        ((x @ w + b - y) ** 2).mean().backward()
        with te.no_grad():
            w -= 0.1 * w.grad
            b -= 0.1 * b.grad

    for _ in range(3):
        yield step(*batch()), w, b


@pytest.mark.parametrize("home", ["tensor", "by tensor", "by id"])
def test_momentum_by_hand_with_state_made_on_first_use(home):
    def scenario(jit):
        model, velocities = mlp(), {}

        @jit
        def step(x, y):
            model.zero_grad()
            model.loss(x, y).backward()
            for p in model.parameters():
                if home == "tensor":
                    v = p.velocity = 0.9 * getattr(p, "velocity", 0) + p.grad
                else:
                    v = velocities.setdefault(p if home == "by tensor" else id(p), np.zeros(p.shape))
                    v *= 0.9
                    v += p.grad
                p.data = p.data - 0.1 * v

        for _ in range(4):
            yield step(*batch()), model

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 3, [])


@compiles(traces=2)
def test_adam_by_hand_on_dicts_of_arrays(jit):
    def loss(params, x, y):
        return nn.cross_entropy(np.tanh(x @ params["W"]) + params["b"], y)

    @jit
    def step(params, state, t, x, y):
        value, grads = te.value_and_grad(loss)(params, x, y)
        state = {
            k: (0.9 * m + 0.1 * grads[k], 0.99 * v + 0.01 * grads[k] ** 2) for k, (m, v) in state.items()
        }
        rate = 0.01 * math.sqrt(1 - 0.99**t) / (1 - 0.9**t)
        return {k: params[k] - rate * m / (np.sqrt(v) + 1e-8) for k, (m, v) in state.items()}, state, value

    params = {"W": np.arange(6.0).reshape(3, 2) / 9, "b": np.zeros(2)}
    state = {k: (np.zeros_like(w), np.zeros_like(w)) for k, w in params.items()}
    for t in range(1, 13):
        params, state, value = step(params, state, t, *batch())
        yield params, value


@compiles(traces=1)
def test_numpy_alone(jit):
    table, rng = np.ones((4, 2)), np.random.default_rng(0)

    @jit
    def step(rows, y):
        error = table[rows] - np.eye(2)[y] + rng.normal(size=(3, 2))
        gradient = np.zeros_like(table)
        np.add.at(gradient, rows, error)
        table[...] -= 0.1 * gradient
        return error[np.arange(3), y]

    for i in range(3):
        yield step(np.array([i, i, 3]), np.array([0, 1, i % 2])), table


@compiles(traces=4)
def test_gradient_accumulation(jit):
    model, opt, _ = training(jit)
    count = 0

    @jit
    def step(x, y):
        nonlocal count
        model.loss(x, y).backward()
        count += 1
        if count % 3 == 0:
            optim.clip_grad_norm_(model.parameters(), 0.5)
            opt.step()
            opt.zero_grad()

    for i in range(12):
        yield step(*batch(seed=i)), model.parameters(), count


@compiles(traces=2)
def test_backward_and_update_compiled_apart(jit):
    model, opt, _ = training(jit, kind=optim.Adam)
    backward, update = jit(lambda x, y: model.loss(x, y).backward()), jit(opt.step)
    for _ in range(3):
        opt.zero_grad()
        backward(*batch())
        model[0].bias.grad[0] = 1
        yield update(), model.parameters()


@compiles(traces=4)
def test_frozen_and_replaced_layers_and_a_replaced_optimizer(jit):
    model = mlp()
    opt = optim.SGD(model.parameters(), 0.1)

    @jit
    def step(x, y):
        opt.zero_grad()
        model.loss(x, y).backward()
        opt.step()

    for model[0].weight.requires_grad in (True, False, True):
        yield step(*batch()), model
    model.layers[2] = nn.Linear(4, 2, dtype=float, rng=3)
    yield step(*batch()), model
    opt = optim.Adam(model.parameters())
    yield step(*batch()), model


@compiles(traces=2)
def test_many_models_and_optimizers_as_arguments(jit):
    @jit
    def step(model, opt, x, y):
        opt.zero_grad()
        model.loss(x, y).backward()
        opt.step()

    models = [mlp(seed) for seed in range(10)]
    opts = [optim.Adam(model.parameters()) for model in models]
    for model, opt in [*zip(models, opts)] * 2:
        yield step(model, opt, *batch()), models


@compiles(traces=2)
def test_batches_taken_inside_the_step(jit):
    (x, y), (model, _, inner) = batch(48), training(lambda f: f)
    step = jit(lambda i: inner(x[i : i + 4], y[i : i + 4]))
    for i in range(0, 48, 4):
        yield step(i), model


@compiles(traces=1)
def test_batches_drawn_inside_the_step(jit):
    (x, y), (model, _, inner), rng = batch(48), training(lambda f: f), np.random.default_rng(0)

    @jit
    def step():
        rows = rng.choice(len(x), 4, replace=False)
        return float(inner(x[rows], y[rows]))

    for _ in range(10):
        yield step(), model


@compiles(traces=3)
def test_a_hidden_state_carried_from_call_to_call(jit):
    class Cell(nn.Module):
        def __init__(self):
            self.layer, self.h = nn.Linear(3, 3, dtype=float, rng=0), None

        def forward(self, x):
            h = np.tanh(self.layer(x) + (0 if self.h is None else self.h))
            self.h = h.detach()
            return h

    cell = Cell()
    _, _, step = training(jit, cell)
    for i in range(12):
        yield step(*batch()), cell.h
        cell.h = None if i == 5 else cell.h


@compiles(traces=2)
def test_values_as_in_micrograd(jit):
    weights = [te.Value(w) for w in (0.5, -1.0, 2.0)]

    @jit
    def step(a, b):
        loss = (sum(w * x for w, x in zip(weights, (a, b, te.Value(1.0)))).tanh() - 1) ** 2
        for w in weights:
            w.grad = 0
        loss.backward()
        for w in weights:
            w.data -= 0.1 * w.grad
        return loss

    for i in range(10):
        yield step(0.1 * i, -0.5), weights


@compiles(traces=2)
def test_predictions_and_modes_inside_the_function(jit):
    model = mlp()
    f = jit(lambda x, y: ((model.predict(x).argmax(1) == y).mean(), model(x)))
    yield f(*batch()), model.training
    with te.no_grad():
        yield f(*batch())


class Learner:
    def __init__(self, seed):
        self.model = mlp(seed)
        self.opt = optim.SGD(self.model.parameters(), 0.1)

    def plain(self, x, y):
        self.opt.zero_grad()
        self.model.loss(x, y).backward()
        self.opt.step()

    @te.jit
    def decorated(self, x, y):
        self.plain(x, y)


def shallow_copy(learner):
    other = copy.copy(learner)
    other.model, other.opt = copy.deepcopy((learner.model, learner.opt))
    return other


@pytest.mark.parametrize("duplicate", [copy.deepcopy, shallow_copy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("style", ["decorated", "kept", "decorated and kept"])
def test_a_copy_of_an_object_trains_itself(duplicate, style):
    def scenario(jit):
        first = Learner(0)
        name = "kept" if "kept" in style else "decorated" if jit is te.jit else "plain"
        first.kept = first.decorated if "and" in style and jit is te.jit else jit(first.plain)
        getattr(first, name)(*batch())
        second = duplicate(first)
        for learner in (second, second, first):
            yield getattr(learner, name)(*batch()), first.model, second.model

    log = play(scenario)
    assert log.compiled == 4 and not log.warnings


@te.jit
def doubled(x):
    return x * 2


def test_a_decorated_function_is_pickled_by_name():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    np.testing.assert_equal(pickle.loads(pickle.dumps(te.jit(np.negative)))(X), -X)


@compiles(traces=2)
def test_a_compiled_forward_method_inside_a_compiled_step(jit):
    class Base(nn.Module):
        @jit
        def forward(self, x):
            return self.layer(x)

    class Net(Base):
        def __init__(self):
            self.layer = nn.Linear(3, 2, dtype=float, rng=0)

        def forward(self, x):
            return super().forward(x) * 2

    model, _, step = training(jit, Net())
    yield model(X)
    for _ in range(2):
        yield step(*batch()), model(X)


@pytest.mark.parametrize("kind", [optim.CosineAnnealingLR, optim.StepLR])
def test_a_schedule_stepped_inside_the_function(kind):
    def scenario(jit):
        model, opt, inner = training(lambda f: f)
        schedule = kind(opt, 3)
        step = jit(lambda x, y: (inner(x, y), schedule.step()))
        for _ in range(10):
            yield step(*batch()), model, opt.lr

    log = play(scenario)
    assert (log.traces, log.compiled, log.warnings) == (1, 10, [])


@compiles(traces=3)
def test_activations_kept_on_the_model(jit):
    class Net(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(3, 2, dtype=float, rng=0)

        def forward(self, x):
            self.a = te.sigmoid(self.layer(x))
            self.z = self.a * 2
            return self.z

    net, _, step = training(jit, Net())
    for i in range(12):
        yield step(*batch(seed=i)), net.a, net.z


@compiles(traces=1)
def test_a_loss_on_a_sigmoid_from_outside(jit):
    p = te.sigmoid(te.tensor(np.float32([30])))
    yield jit(lambda y: nn.binary_cross_entropy(p, y))(np.zeros(1))


@compiles(traces=1)
def test_a_second_model_that_follows_the_first(jit):
    model, _, inner = training(lambda f: f)
    average, latest = mlp(1), mlp(2)

    @jit
    def step(x, y):
        inner(x, y)
        latest.load_state_dict(model.state_dict())
        for a, p in zip(average.parameters(), model.parameters()):
            a.data = 0.9 * a.data + 0.1 * p.data

    for _ in range(3):
        yield step(*batch()), average, latest


@compiles(traces=1)
def test_an_unpickled_model(jit):
    model, _, step = training(jit, pickle.loads(pickle.dumps(mlp())), optim.Adam)
    for _ in range(3):
        yield step(*pickle.loads(pickle.dumps(batch()))), model


@runs_plain("edge of a compiled function")
def test_a_graph_that_begins_outside_the_function(jit):
    w = te.tensor(X, requires_grad=True)
    h = w * 2
    f = jit(lambda x: (h * x).sum().backward())
    for _ in range(2):
        yield f(X), w
