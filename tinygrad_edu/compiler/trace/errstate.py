"""Machine code cannot report a floating-point error. So where `np.errstate` asks NumPy to act on one, as with
`all="raise"`, the function runs plain."""

import contextvars

import numpy as np


def _settings_variable() -> contextvars.ContextVar[object]:
    """The context variable in which NumPy keeps its error settings. Reading it is far quicker than `np.geterr()`."""
    context = contextvars.Context()
    context.run(np.seterr, all="ignore")
    (variable,) = context
    return variable


settings = _settings_variable().get  # gives an object that stands for the present settings
_known_lenient: list[object] = [None]  # the last such object that passed `is_lenient`


def is_lenient() -> bool:
    """Whether NumPy would at most warn of a floating-point error."""
    now = settings()
    if now is _known_lenient[0]:
        return True
    if lenient := set(np.geterr().values()) <= {"ignore", "warn"}:
        _known_lenient[0] = now
    return lenient
