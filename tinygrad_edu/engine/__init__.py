"""What makes the core safe and quick to use. `Tensor` is the core's tensor with all of it added."""

from .anomaly import detect_anomaly
from .custom import CustomOp
from .mode import no_grad
from .tensor import Tensor
from .value import Value

__all__ = ["CustomOp", "Tensor", "Value", "detect_anomaly", "no_grad"]
