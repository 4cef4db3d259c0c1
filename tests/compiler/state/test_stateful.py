"""Two copies of one model go through the same random history. Only one of them has a compiled step."""

import copy

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import tinygrad_edu as te
from tests.compiler.harness import assert_alike, batch, outcome, seen
from tinygrad_edu import nn, optim

seeds = st.integers(0, 99)


class World:
    def __init__(self):
        layers = [nn.Linear(3, 4, False, float, rng=0), nn.BatchNorm1d(4, dtype=float), nn.Tanh()]
        self.model = nn.Sequential(*layers, nn.Dropout(0.3, rng=1), nn.Linear(4, 2, dtype=float, rng=2))
        self.opt = optim.SGD(self.model.parameters(), 0.1, momentum=0.9)
        self.cfg, self.var, self.kept = {"scale": 1.0}, np.ones(3), []
        self.saved = self.model.state_dict(), self.opt.state_dict()
        self.fast_step = self.step

    def step(self, x, y):
        self.opt.zero_grad()
        loss = nn.cross_entropy(self.model(x / np.sqrt(self.var)), y) * self.cfg["scale"]
        loss.backward()
        self.opt.step()
        return loss


class History(RuleBasedStateMachine):
    # Compiling is slow, so one pair of worlds lives through all the examples, and is reset between them.
    worlds = World(), World()
    worlds[1].fast_step = te.jit(worlds[1].step)

    def __init__(self):
        super().__init__()
        for world in self.worlds:
            fresh = World()
            world.cfg, world.var, world.kept, world.saved = fresh.cfg, fresh.var, [], fresh.saved
            world.model.train().zero_grad()
            world.model[3].rng = np.random.default_rng(1)
        self.load()

    def both(self, action):
        expected, got = (seen(action(world)) for world in self.worlds)
        assert_alike(got, expected)

    @rule(rows=st.sampled_from([8, 5]), seed=seeds)
    def compiled_step(self, rows, seed):
        self.both(lambda w: w.kept.append(w.fast_step(*batch(rows, seed))))

    @rule(seed=seeds)
    def several_compiled_steps(self, seed):
        self.both(lambda w: [w.fast_step(*batch(8, seed + i)).item() for i in range(3)])

    @rule(seed=seeds)
    def plain_step(self, seed):
        self.both(lambda w: w.kept.append(w.step(*batch(8, seed))))

    @rule()
    def bad_label(self):
        self.both(lambda w: outcome(w.fast_step, batch()[0], np.full(8, 2)))

    @rule(seed=seeds)
    def backward_across_a_step(self, seed):
        def action(w):
            loss = w.model(batch(8, seed)[0]).sum()
            w.fast_step(*batch())
            loss.backward()

        self.both(action)

    @rule(training=st.booleans())
    def set_mode(self, training):
        self.both(lambda w: w.model.train(training))

    @rule(lr=st.floats(0, 0.2), scale=st.floats(0.5, 2), var=st.floats(0.5, 2))
    def change_numbers(self, lr, scale, var):
        for world in self.worlds:
            world.opt.lr, world.cfg["scale"], world.var[0] = lr, scale, var

    @rule(i=st.integers(0, 4), keep=st.booleans())
    def edit_a_weight(self, i, keep):
        for world in self.worlds:
            p = world.model.parameters()[i]
            p.data[0] *= 0.5
            world.kept += [p.data, p.grad] if keep else []

    @rule()
    def edit_what_was_kept(self):
        for world in self.worlds:
            for array in world.kept[-2:]:
                if isinstance(array, np.ndarray):
                    array *= 0.9

    @rule()
    def save(self):
        for world in self.worlds:
            world.saved = copy.deepcopy(world.model).state_dict(), world.opt.state_dict()

    @rule()
    def load(self):
        for world in self.worlds:
            world.model.load_state_dict(world.saved[0])
            world.opt.load_state_dict(world.saved[1])

    @invariant()
    def agree(self):
        self.both(lambda w: [w.model, w.opt, [p.grad_value for p in w.model.parameters()]])
        self.both(lambda w: [x.item() if isinstance(x, te.Tensor) else x for x in w.kept])

    def teardown(self):
        assert "because" not in self.worlds[1].fast_step.explain()


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=15, stateful_step_count=25)
