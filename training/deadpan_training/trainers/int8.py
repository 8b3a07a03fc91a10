"""LoRA training with the frozen layers in int8, which on an x86 CPU is faster than fp32 or bfloat16."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.quantization import (
    capture_layer_inputs,
    is_large_linear,
    quantize_if_accurate,
)


class _QuantizedLinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, forward_layer: nn.Module, backward_layer: nn.Module) -> Tensor:
        context.backward_layer = backward_layer
        outputs: Tensor = forward_layer(inputs)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.backward_layer(gradient), None, None


class _FrozenInt8Linear(nn.Module):
    """A straight-through estimator: the backward pass is a second int8 product, with the transposed weights."""

    def __init__(self, linear: nn.Linear, calibration_inputs: Tensor) -> None:
        super().__init__()
        transposed = nn.Linear(linear.out_features, linear.in_features, device="meta")
        transposed.load_state_dict({"weight": linear.weight.T, "bias": torch.zeros(linear.in_features)}, assign=True)
        self.forward_layer = quantize_if_accurate(linear, calibration_inputs)
        self.backward_layer = Int8Linear(transposed)

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = _QuantizedLinearFunction.apply(inputs, self.forward_layer, self.backward_layer)
        return outputs


@contextmanager
def quantize_frozen_layers(encoder: nn.Module, calibration_input: Tensor) -> Iterator[None]:
    """Replace the encoder's large frozen linear layers by int8 ones, and restore them on exit."""
    layer_inputs = capture_layer_inputs(encoder, calibration_input)
    frozen_layers = [
        (parent, name, child)
        for parent in encoder.modules()
        for name, child in parent.named_children()
        if is_large_linear(child) and not child.weight.requires_grad
    ]
    for parent, name, child in frozen_layers:
        setattr(parent, name, _FrozenInt8Linear(child, layer_inputs[child]))
    try:
        yield
    finally:
        for parent, name, child in frozen_layers:
            setattr(parent, name, child)
