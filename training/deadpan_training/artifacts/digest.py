"""Content hashes of models, graph versions and checkpoints."""

import hashlib
import json
from pathlib import Path

from deadpan.errors import DeadpanError


def compute_digest(*inputs: object) -> str:
    """Return the SHA-256 in hex of the inputs: a Path's file content, or any other value's JSON."""
    digest = hashlib.sha256()
    for value in inputs:
        try:
            digest.update(value.read_bytes() if isinstance(value, Path) else json.dumps(value).encode())
        except FileNotFoundError:
            raise DeadpanError(f"{value} does not exist") from None
    return digest.hexdigest()
