"""Serializing a module as a TorchScript file, and verifying that file."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from deadpan.errors import DeadpanError
from deadpan.inference.torchscript import DeviceCheckError, call_graph, load_graph
from deadpan.schemas.arrays import Array
from deadpan_training.export.device_check import DeviceCheckedEncoder
from deadpan_training.modeling.int8_linear import Int8Linear
from deadpan_training.modeling.lora import merge_adapters
from deadpan_training.modeling.quantization import convert_precision
from deadpan_training.modeling.text.early_exit import EarlyExit, shift_exit_bounds

GRAPH_FILE = "model.pt"

_DEVICE_CONSTANT = re.compile(r'Device\??\s*= prim::Constant\[value=|value="(?:cpu|cuda)')
# The maximum L2 error of an output row, relative to its norm.
_TOLERANCES = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.25}
_BATCH_TOLERANCES = {"fp32": 1e-3, "fp16": 0.03, "int8": 0.1}
_MAX_EXIT_LOGIT_ERROR = 0.3


class _Reference(NamedTuple):
    """One output of the fp32 module."""

    values: Array
    exit_margins: Array
    """The distance by which each row may move because a rounding error changes the weight of its early exit."""

    def compute_max_errors(self, tolerance: float) -> Array:
        max_errors: Array = tolerance * np.linalg.norm(self.values, axis=-1).clip(min=1) + self.exit_margins
        return max_errors


def write_graph(
    module: nn.Module, directory: Path, samples: Sequence[Sequence[Array]], precision: str = "fp32"
) -> None:
    """Convert `module` to `precision` in place, and save it in the version `directory`.

    Raises DeadpanError unless, on each sample of inputs, the saved graph matches the fp32 module and a row's output is
    independent of its batch. An fp16 graph must also do so on this machine's GPU, if it has one. The last sample of a
    text encoder is also its int8 calibration input, and the input of its GPU self-test.
    """
    name = directory.parent.name
    merge_adapters(module.eval().requires_grad_(False))
    references = [_compute_references(module, sample) for sample in samples]
    ids = torch.tensor(samples[-1][0]) if samples and samples[-1][0].dtype == np.int32 else None
    convert_precision(module, precision, ids)
    if ids is not None:
        reference = references[-1][0]
        max_errors = reference.compute_max_errors(max(_TOLERANCES[precision], _TOLERANCES["fp16"]))
        module = DeviceCheckedEncoder(module, ids, torch.tensor(reference.values), torch.tensor(max_errors)).eval()
    _save_torchscript(module, directory / GRAPH_FILE, name)
    for device in ("cpu", "cuda") if precision == "fp16" and torch.cuda.is_available() else ("cpu",):
        try:
            reloaded = load_graph(directory / GRAPH_FILE, device)
        except DeviceCheckError as error:
            raise DeadpanError(f"{name}: {error}") from error
        for sample, expected in zip(samples, references, strict=True):
            outputs = call_graph(reloaded, sample, device)
            _check_close(
                outputs, expected, _TOLERANCES[precision], f"{name} on {device} differs from the trained model"
            )
            if len(sample[0]) > 1:
                unbatched = call_graph(reloaded, [array[-1:] for array in sample], device)
                pairs = zip(outputs, expected, strict=True)
                batched = [_Reference(output[-1:], item.exit_margins[-1:]) for output, item in pairs]
                _check_close(unbatched, batched, _BATCH_TOLERANCES[precision], f"{name} depends on its batch")


def _compute_references(module: nn.Module, sample: Sequence[Array]) -> list[_Reference]:
    outputs = call_graph(module, sample, "cpu")
    margins = [np.zeros(output.shape[:-1], np.float32) for output in outputs]
    if any(isinstance(child, EarlyExit) for child in module.modules()):
        for shift in (-_MAX_EXIT_LOGIT_ERROR, _MAX_EXIT_LOGIT_ERROR):
            with shift_exit_bounds(module, shift):
                margins[0] += np.linalg.norm(call_graph(module, sample, "cpu")[0] - outputs[0], axis=-1)
    return [_Reference(*pair) for pair in zip(outputs, margins, strict=True)]


def _save_torchscript(module: nn.Module, path: Path, name: str) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.*(deprecated|not supported)")
        scripted = torch.jit.script(module)
        if _DEVICE_CONSTANT.search(str(scripted.inlined_graph)):
            raise DeadpanError(f"{name} has a hard-coded device, so it would fail on any other")
        int8_weights = [layer.weight for layer in module.modules() if isinstance(layer, Int8Linear)]
        _check_free_space(path, sum(tensor.nbytes for tensor in (*module.state_dict().values(), *int8_weights)))
        torch.jit.save(scripted, path)


def _check_free_space(path: Path, tensor_byte_count: int) -> None:
    """Raise OSError unless a graph with this many bytes of tensors fits at `path`, by writing zeros there.

    torch aborts the process when a write to a path fails, and saving to a file object copies the graph twice.
    """
    chunk = bytes(2**20)
    with path.open("wb") as file:
        # The two extra chunks cover the remainder, and the graph's code.
        for _ in range(tensor_byte_count // len(chunk) + 2):
            file.write(chunk)


def _check_close(outputs: list[Array], references: list[_Reference], tolerance: float, problem: str) -> None:
    for output, reference in zip(outputs, references, strict=True):
        errors = np.linalg.norm(output.astype(np.float32) - reference.values, axis=-1)
        max_error = tolerance * (errors / reference.compute_max_errors(tolerance)).max()
        # Negated, so that NaN fails.
        if not max_error <= tolerance:
            raise DeadpanError(f"{problem}, by {max_error:.1%}: export it with `precision=` fp32")
