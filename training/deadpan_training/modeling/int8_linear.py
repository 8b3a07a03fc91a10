"""A linear layer in int8, with the kernel selected on the machine that loads it."""

import warnings
from typing import Any, Optional

import torch
from torch import Tensor, nn
from torch.nn import functional

_OUTLIER_RATIO = 12
# A C++ class, which does not support the `|` operator.
PackedWeight: Any = torch.classes.quantized.LinearPackedParamsBase


def has_fast_int8_kernel() -> bool:
    """Return whether this processor runs FBGEMM, which is about twice as fast as fp32 even without VNNI."""
    return torch.backends.cpu.get_cpu_capability() in ["AVX2", "AVX512"]


class Int8Linear(nn.Module):
    """A linear layer with dynamic int8 quantization. Each input row has its own scale, so rows are independent.

    `activation_rms` is the typical magnitude of each input channel. Outlier channels, as RoBERTa has, are scaled down
    and their weights up (SmoothQuant), so that they don't set the quantization step for the others.
    """

    packed_weight: Optional[PackedWeight]  # noqa: UP045

    def __init__(self, linear: nn.Linear, activation_rms: Tensor | None = None) -> None:
        super().__init__()
        weight = linear.weight.detach()
        smoothing_scale = torch.empty(0)
        if activation_rms is not None and activation_rms.max() > _OUTLIER_RATIO * activation_rms.median():
            smoothing_scale = (activation_rms / activation_rms.median().clamp(min=1e-6)).clamp(min=1) ** -0.6
            weight = weight / smoothing_scale
        scale = _compute_weight_scale(weight)
        quantized = (weight / scale[:, None]).round().to(torch.int8)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*quantized tensor creation")
            self.__setstate__((quantized, scale, linear.bias.detach().clone(), smoothing_scale))

    def forward(self, inputs: Tensor) -> Tensor:
        if self.smoothing_scale.numel() > 0:
            inputs = inputs * self.smoothing_scale
        row_maxima = torch.maximum(inputs.amax(1, True), inputs.amin(1, True).neg_()).clamp_(min=1e-12)
        scaled = inputs / row_maxima
        packed_weight = self.packed_weight
        if packed_weight is None:
            outputs = torch._int_mm(scaled.mul_(127).round_().to(torch.int8), self.weight.t()) * (self.scale / 127)
        else:
            outputs = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
                scaled, 1 / 127, 128, packed_weight
            )
        return torch.addcmul(self.bias, outputs, row_maxima, out=outputs)

    @torch.jit.export
    def __getstate__(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.weight, self.scale, self.bias, self.smoothing_scale

    @torch.jit.export
    def __setstate__(self, state: tuple[Tensor, Tensor, Tensor, Tensor]) -> None:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            super().__init__()
        self.training = False
        self.weight, self.scale, self.bias, self.smoothing_scale = state
        self.packed_weight = None
        if has_fast_int8_kernel():
            zero_points = torch.zeros_like(self.scale, dtype=torch.int64)
            weight = torch._make_per_channel_quantized_tensor(self.weight, self.scale.double(), zero_points, 0)
            self.packed_weight = torch.ops.quantized.linear_prepack(weight, None)
            # A loaded graph is never saved again, so it needs only the packed copy.
            if torch.jit.is_scripting():  # type: ignore[attr-defined]
                self.weight = self.weight.new_empty(0)


def _compute_weight_scale(weight: Tensor) -> Tensor:
    """Return the smallest quantization step of each row at which no processor's kernel overflows.

    Without VNNI, x86 adds the products of two adjacent weights and inputs of up to 255 in int16. So the two weights
    may add up to 128, or to 127 before they are rounded.
    """
    pair_sums = functional.pad(weight, [0, weight.size(1) % 2]).unflatten(1, (-1, 2)).sum(2)
    return torch.maximum(weight.abs().amax(1), pair_sums.abs().amax(1)).clamp(min=1e-12) / 127
