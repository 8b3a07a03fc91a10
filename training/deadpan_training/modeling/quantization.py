"""Reduced-precision layers, and the conversion of a trained encoder to them."""

import math
from typing import TypeGuard

import torch
from torch import Tensor, nn

from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.modeling.text.early_exit import shift_exit_bounds

# Below this many weights, quantizing the input costs more than the int8 product saves.
_MIN_QUANTIZED_WEIGHT_COUNT = 100_000
_MAX_LAYER_ERROR = 0.14


class Float16Embedding(nn.Module):
    """An embedding table stored in fp16 with fp32 outputs. The table is most of a multilingual encoder's size."""

    table: Tensor

    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        self.register_buffer("table", embedding.weight.detach().half())

    def forward(self, ids: Tensor) -> Tensor:
        return self.table.index_select(0, ids).float()


class Float32Output(nn.Module):
    """Casts a text encoder's output to fp32, so that the wire type is independent of its precision."""

    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, ids: Tensor) -> Tensor:
        embeddings: Tensor = self.encoder(ids)
        return embeddings.float()


def is_large_linear(module: nn.Module) -> TypeGuard[nn.Linear]:
    return isinstance(module, nn.Linear) and module.weight.numel() >= _MIN_QUANTIZED_WEIGHT_COUNT


def convert_precision(encoder: nn.Module, precision: str, calibration_input: Tensor | None = None) -> None:
    """Convert `encoder` to `precision` in place. int8 skips the submodules that a module lists in `fp32_children`.

    With a `calibration_input`, int8 also smooths outlier channels and leaves inaccurate layers in fp32.
    """
    if precision != "fp32":
        for bert in [module for module in encoder.modules() if isinstance(module, BertEncoder)]:
            bert.fuse_projections()
    if precision == "fp16":
        encoder.half()
    elif precision == "int8":
        layer_inputs = {} if calibration_input is None else capture_layer_inputs(encoder, calibration_input)
        fp32_modules = {
            module
            for parent in encoder.modules()
            for path in getattr(parent, "fp32_children", ())
            for module in parent.get_submodule(path).modules()
        }
        for path, child in list(encoder.named_modules()):
            if is_large_linear(child) and child not in fp32_modules:
                encoder.set_submodule(path, quantize_if_accurate(child, layer_inputs.get(child)))
            elif isinstance(child, nn.Embedding) and path.rpartition(".")[2] == "words":
                encoder.set_submodule(path, Float16Embedding(child))


@torch.no_grad()
def quantize_if_accurate(linear: nn.Linear, inputs: Tensor | None) -> nn.Module:
    """Return `linear` in int8, or unchanged if its relative error on `inputs` would reach _MAX_LAYER_ERROR."""
    if inputs is None:
        return Int8Linear(linear)
    candidates = [Int8Linear(linear, inputs.square().mean(0).sqrt())]
    # Smoothing costs a pass over the inputs, and after a GELU it often raises the error.
    if candidates[0].smoothing_scale.numel():
        candidates.append(Int8Linear(linear))
    expected = linear(inputs)
    # Relative to the variation between tokens, because a large constant output would hide the error.
    variation = (expected - expected.median(0).values).norm(dim=1).clamp(min=1e-9)
    errors = {layer: float(((layer(inputs) - expected).norm(dim=1) / variation).quantile(0.9)) for layer in candidates}
    best = min(candidates, key=errors.__getitem__)
    return best if errors[best] < _MAX_LAYER_ERROR else linear


@torch.no_grad()
def capture_layer_inputs(encoder: nn.Module, calibration_input: Tensor) -> dict[nn.Module, Tensor]:
    """Run `encoder` once, and return the input of each large linear layer."""
    layer_inputs: dict[nn.Module, Tensor] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda layer, inputs: layer_inputs.update({layer: inputs[0]}))
        for layer in filter(is_large_linear, encoder.modules())
    ]
    with shift_exit_bounds(encoder, -math.inf):
        encoder(calibration_input)
    for hook in hooks:
        hook.remove()
    return layer_inputs
