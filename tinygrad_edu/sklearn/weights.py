"""The lists `coefs_` and `intercepts_`, through which a network's weights can be edited."""

from typing import Any

import numpy as np

from ..engine import Tensor
from ..ops import Array


class LiveArrays(list[Array]):
    """The values of some parameters, transposed as scikit-learn has them. Assigning an item sets its parameter."""

    def __init__(self, params: list[Tensor]) -> None:
        super().__init__(p.data.T for p in params)
        self.params = params

    def __setitem__(self, index: Any, value: Any) -> None:
        is_slice = isinstance(index, slice)
        positions = range(len(self))[index] if is_slice else [index]
        arrays = [np.array(array) for array in (value if is_slice else [value])]
        wanted, found = [self[i].shape for i in positions], [array.shape for array in arrays]
        if found != wanted:
            raise ValueError(f"the network needs arrays of shapes {wanted} here, not {found}")
        for i, array in zip(positions, arrays):
            self.params[i].data = np.ascontiguousarray(array.T)
            super().__setitem__(i, self.params[i].data.T)

    def __reduce__(self) -> Any:
        """A copy is a plain list, which belongs to no network."""
        return list, (list(self),)
