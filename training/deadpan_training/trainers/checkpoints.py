"""Caching the results of training steps, so that the same command resumes."""

from collections.abc import Callable
from pathlib import Path

from torch import Tensor

from deadpan_training.artifacts.config import MODEL_FORMAT_VERSION
from deadpan_training.artifacts.digest import compute_digest
from deadpan_training.artifacts.weights import read_tensors, write_tensors


def get_checkpoint_path(directory: Path, step_name: str, *inputs: object) -> Path:
    """Return a path that is addressed by everything in `inputs`, so that a changed input never reuses a result."""
    return directory / f"{step_name}-{compute_digest(MODEL_FORMAT_VERSION, *inputs)[:12]}.safetensors"


def load_or_compute(path: Path, compute: Callable[[], Tensor]) -> Tensor:
    """Return the tensor stored at `path`, computing and storing it first if the file does not exist."""
    if not path.exists():
        write_tensors({"value": compute()}, path)
    return read_tensors(path)["value"]
