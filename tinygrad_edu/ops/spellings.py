"""Errors for people who come from PyTorch: each gives NumPy's spelling of what they wrote."""

from typing import Any

_INSTEAD = {
    "view": "t.reshape(...)",
    "unsqueeze": "np.expand_dims(t, axis), or t[None]",
    "permute": "t.transpose(...)",
    "t": "t.T",
    "flat": "t.reshape(-1)",
    "expand": "np.broadcast_to(t, shape)",
    "chunk": "np.array_split(t, n, axis)",
    "split": "np.split(t, n, axis)",
    "gather": "np.take_along_axis(t, positions, axis)",
    "masked_fill": "np.where(mask, value, t)",
    "masked_fill_": "t[mask] = value",
    "clamp": "t.clip(low, high)",
    "numel": "t.size",
    "dim": "t.ndim",
    "clone": "t.copy()",
    "contiguous": "t: the layout in memory does not matter",
    "float": "t.astype(np.float32)",
    "double": "t.astype(np.float64)",
    "long": "t.astype(np.int64)",
    "bool": "t.astype(bool)",
    "cpu": 't.to("cpu")',
    "cuda": 't.to("cuda")',
    "pow": "t ** n",
    "norm": "np.linalg.norm(t)",
    **dict.fromkeys(("matmul", "mm", "bmm"), "t @ u"),
    **{name: f"np.{name}(t)" for name in ("sin", "cos", "square", "sign", "tril", "triu", "flip")},
    **{f"{name}_": f"t {sign}= u" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"), ("div", "/"))},
    **dict.fromkeys(("zero_", "fill_", "copy_"), "t[...] = value"),
    "requires_grad_": "t.requires_grad = True",
    "retain_grad": "nothing: every tensor keeps its .grad",
    "grad_fn": "t.op",
    "is_leaf": "t.op is None",
}


class _Hint:
    """An attribute that is missing, and says what to write. A program may still set one of that name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __get__(self, owner: Any, kind: Any = None) -> Any:
        if owner is None:
            return self
        raise AttributeError(f"a tensor has no .{self.name}; write {_INSTEAD[self.name]}")


class PyTorchHints:
    __slots__ = ()


for _name in _INSTEAD:
    setattr(PyTorchHints, _name, _Hint(_name))


def check_keywords(function: str, keywords: dict[str, Any]) -> None:
    """Refuse PyTorch's names for the arguments of a function that works along an axis."""
    if not keywords.keys().isdisjoint(("dim", "dim0", "dim1", "keepdim", "unbiased")):
        raise TypeError(
            f"{function} takes NumPy's keywords: write axis= and keepdims=, and ddof= for a variance"
        )
