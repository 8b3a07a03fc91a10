"""The array type of tensors that are passed between stages."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
