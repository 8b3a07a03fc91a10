"""Weights files. A member is stored as its difference from the pretrained weights, in reduced precision."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from deadpan.errors import DeadpanError

_MAX_UNQUANTIZED_SIZE = 10_000
_MIN_ROW_LENGTH_FOR_ROW_SCALES = 128
_SCALE_SUFFIX = ".scale"


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise DeadpanError(f"{path} can't be read: {error}") from None


def write_tensors(tensors: Mapping[str, Tensor], path: Path) -> None:
    """Write a safetensors file atomically."""
    temporary_path = path.with_suffix(".partial")
    save_file({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()}, temporary_path)
    temporary_path.chmod(0o644)
    temporary_path.replace(path)


def get_trainable_parameters(module: nn.Module) -> dict[str, Tensor]:
    return {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}


def encode_delta(module: nn.Module, pretrained_state: Mapping[str, Tensor], dtype: str = "int8") -> dict[str, Tensor]:
    """Return the tensors to store: the persistent buffers, and each trainable parameter minus its pretrained value."""
    tensors = _get_persistent_buffers(module)
    for name, parameter in get_trainable_parameters(module).items():
        delta = parameter.detach().cpu() - pretrained_state.get(name, 0)
        if delta.numel() > _MAX_UNQUANTIZED_SIZE and dtype == "float16":
            delta = delta.half()
        elif delta.numel() > _MAX_UNQUANTIZED_SIZE:
            has_long_rows = delta.size(-1) >= _MIN_ROW_LENGTH_FOR_ROW_SCALES
            reduced_dim = -1 if has_long_rows else max(range(delta.dim()), key=delta.size)
            scale = delta.abs().amax(reduced_dim, keepdim=True).clamp(min=1e-12) / 127
            tensors[name + _SCALE_SUFFIX] = scale
            delta = (delta / scale).round().to(torch.int8)
        tensors[name] = delta
    return tensors


def apply_delta(module: nn.Module, tensors: Mapping[str, Tensor], pretrained_state: Mapping[str, Tensor]) -> None:
    """Load the result of `encode_delta` into `module`. Keys that `module` lacks are ignored."""
    for name, buffer in _get_persistent_buffers(module).items():
        buffer.copy_(tensors[name])
    for name, parameter in get_trainable_parameters(module).items():
        parameter.data.copy_(tensors[name] * tensors.get(name + _SCALE_SUFFIX, 1) + pretrained_state.get(name, 0))


def _get_persistent_buffers(module: nn.Module) -> dict[str, Tensor]:
    state = module.state_dict()
    return {name: buffer for name, buffer in module.named_buffers() if name in state}
