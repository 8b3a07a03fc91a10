"""Loading and calling a TorchScript file as Triton's libtorch backend does.

The local stack serves graphs through a copy of this file, so it imports nothing of deadpan.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray


class DeviceCheckError(Exception):
    """A graph's self-test failed on a GPU."""


def load_graph(path: Path, device: str) -> torch.nn.Module:
    """Raises DeviceCheckError if `device` is a GPU on which the graph does not reproduce its CPU result."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.*(deprecated|not supported)|.*quantized tensor creation")
        # Loading int8 weights would print this one-time warning from C++, where no filter applies.
        torch.quantize_per_tensor(torch.zeros(1), 1.0, 0, torch.qint8)
        module: torch.nn.Module = torch.jit.load(path, device)
    if device != "cpu":
        verify_device(module)
    return module


def verify_device(module: Any) -> None:
    """Run the graph's self-test, if it has one."""
    try:
        if hasattr(module, "verify_device"):
            with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
                module.verify_device()
    except (RuntimeError, torch.jit.Error) as error:
        # The last line follows a TorchScript traceback.
        cause = str(error).strip().splitlines()[-1].partition("Error: ")[2]
        raise DeviceCheckError(f"the GPU self-test failed: {cause or type(error).__name__}") from error


def call_graph(module: torch.nn.Module, inputs: Sequence[NDArray[Any]], device: str) -> list[NDArray[Any]]:
    # The profiling executor would spend seconds profiling each new shape.
    with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
        outputs = module(*(torch.tensor(array, device=device) for array in inputs))
    return [output.cpu().numpy() for output in (outputs if isinstance(outputs, tuple) else (outputs,))]
