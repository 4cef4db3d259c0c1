"""The two ways in which compiling can be declined."""


class TraceError(TypeError):
    """The function does something that a compiled version could not repeat. Nothing has been changed."""


class RunPlain(Exception):
    """The function is sound, but has to run uncompiled. The message says why."""
