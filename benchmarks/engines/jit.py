"""tinygrad_edu, with the whole step under `te.jit`."""

from tinygrad_edu import jit, no_grad
from tinygrad_edu.nn.mlp import HEADS

from . import plain


class Engine(plain.Engine):
    def __init__(self, *args):
        super().__init__(*args)
        model, optimizer = self.model, self.optimizer

        @jit
        def update(x, y):
            optimizer.zero_grad()
            loss = model.loss(x, y)
            loss.backward()
            optimizer.step()
            return loss

        self.update = update

    def predictor(self):
        model, head = self.model, HEADS[self.workload.task][0]

        @jit
        def predict(x):
            with no_grad():
                return head(model(x))

        return lambda x: predict(x).numpy()
