"""The device and precision that graphs are exported for."""

from dataclasses import dataclass

import torch

from deadpan.errors import DeadpanError
from deadpan_training.modeling.int8_linear import has_fast_int8_kernel


@dataclass(frozen=True)
class Target:
    on_gpu: bool
    precision: str

    @property
    def texts_per_request(self) -> int:
        """A CPU is fastest while a request's activations fit in its cache."""
        return 2_048 if self.on_gpu else 32

    @property
    def images_per_request(self) -> int:
        return 64 if self.on_gpu else 2


def resolve_target(device: str = "auto", precision: str = "auto") -> Target:
    """Return the target with `auto` resolved for this machine. Raises DeadpanError for an unsupported combination."""
    on_gpu = torch.cuda.is_available() if device == "auto" else device == "gpu"
    if precision == "auto":
        precision = "fp16" if on_gpu else "int8" if has_fast_int8_kernel() else "fp32"
    if precision == ("int8" if on_gpu else "fp16"):
        raise DeadpanError(f"`precision=` {precision} is not supported with `device=` {'gpu' if on_gpu else 'cpu'}")
    return Target(on_gpu, precision)
