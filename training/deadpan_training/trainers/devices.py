"""Selecting the device and precision that a module is trained or evaluated in."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from deadpan_training.export.target import resolve_target
from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.lora import merge_adapters
from deadpan_training.modeling.quantization import convert_precision, is_large_linear


class Device(NamedTuple):
    name: str
    uses_bfloat16: bool

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.name, torch.bfloat16, enabled=self.uses_bfloat16)


def move_to_best_device(module: nn.Module) -> Device:
    """Move `module` to the GPU if there is one. Frozen layers are cast to bfloat16 here, not by autocast each step."""
    if torch.cuda.is_available():
        # cuDNN compiles an attention kernel for each shape, and nearly every batch has a new one.
        torch.backends.cuda.enable_cudnn_sdp(False)
        device = Device("cuda", torch.cuda.is_bf16_supported(including_emulation=False))
    else:
        is_quantized = any(isinstance(layer, Int8Linear) for layer in module.modules())
        device = Device("cpu", torch.cpu._is_avx512_bf16_supported() and not is_quantized)
    module.to(device.name)
    for layer in module.modules():
        if device.uses_bfloat16 and is_large_linear(layer) and not layer.weight.requires_grad:
            layer.bfloat16()
    return device


def is_int8_target() -> bool:
    """Return whether an export with default settings on this machine is int8."""
    return resolve_target().precision == "int8"


def freeze_encoder(encoder: nn.Module, calibration_input: Tensor | None = None) -> None:
    """Prepare `encoder` for inference in place, in int8 if that is how this machine would serve it."""
    merge_adapters(encoder.eval().requires_grad_(False))
    if is_int8_target():
        convert_precision(encoder, "int8", calibration_input)
