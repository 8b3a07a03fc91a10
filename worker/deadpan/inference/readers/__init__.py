"""Models that output text: OCR, the describer and speech recognition. They are Python, not TorchScript.

Export copies a reader's file into the repository, for Triton's Python backend, so each imports nothing of
deadpan. In process the installed file runs instead: code in a repository is never executed here.
"""

import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import ReaderKind

SETTINGS_FILE = "settings.json"

_PINNED_REVISIONS = {
    "HuggingFaceTB/SmolVLM-256M-Instruct": "d039ab0d4b9311b617e8ffec1d06c8464364aeb3",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-small": "973afd24965f72e36ca33b3055d56a652f456b4d",
}


def build_pretrained_settings(model: str, on_gpu: bool) -> dict[str, Any]:
    """Return the arguments of the describer or the speech reader. `model` is NAME, NAME@REVISION or a directory."""
    name, _, revision = model.partition("@")
    return {"model": name, "revision": revision or _PINNED_REVISIONS.get(name), "on_gpu": on_gpu}


def load_reader(kind: ReaderKind, directory: Path) -> Callable[[Array], Array]:
    """Return a function from RGB pixels [height, width, 3], or audio samples, to UTF-8 bytes that end in a newline."""
    module = importlib.import_module(f"{__name__}.{kind}")
    reader: Callable[[Array], Array] = module.Reader(**json.loads((directory / SETTINGS_FILE).read_bytes()))
    return reader
