"""Importing the optional dependencies that only `deadpan[all]` installs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from deadpan.errors import MissingDependencyError

# pyproject.toml omits these from the extra on Python 3.15.
_OCR_MODULES = ("onnxruntime", "rapidocr")


@contextmanager
def require_all_extra(purpose: str) -> Iterator[None]:
    """Turn a missing module into a MissingDependencyError that names `purpose` and the remedy."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name in _OCR_MODULES and sys.version_info >= (3, 15):
            raise MissingDependencyError(
                f"{purpose} needs onnxruntime, which has no build for Python 3.15: use Python 3.14, or `triton=`"
            ) from None
        raise MissingDependencyError(
            f"{purpose} needs {error.name}: install deadpan with its extra, deadpan[all]"
        ) from None
