"""The ways in which compiling can be declined. Each leaves the function's state as it was."""


class TraceError(TypeError):
    """The function does something that a compiled version could not repeat. Nothing has been changed."""


class RunPlain(Exception):
    """The function is sound, but has to run uncompiled. The message says why."""


class NotYet(RunPlain):
    """This call has to run uncompiled, but the next may not: a first call often sets things up."""


class Unroll(RunPlain):
    """One step of a scan cannot stand for them all. `code` identifies the scan's function."""

    def __init__(self, reason: str, code: object) -> None:
        super().__init__(reason)
        self.code = code


class WrongGuess(RunPlain):
    """NumPy raised an error on values that were guessed from one step of a scan. It may not on the true ones."""


class NoCompiler(RunPlain):
    """This Python cannot make machine code, for any function."""
