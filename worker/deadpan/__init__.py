"""Sarcasm and emotion verdicts for social posts."""

from typing import TYPE_CHECKING

from deadpan.errors import DeadpanError, OutageError, RejectedError

if TYPE_CHECKING:
    from deadpan.scorer import Scorer

__all__ = ["DeadpanError", "OutageError", "RejectedError", "Scorer"]


def __getattr__(name: str) -> object:
    # Imported lazily, so that `deadpan --help` and the media decoder start quickly.
    if name == "Scorer":
        from deadpan.scorer import Scorer

        return Scorer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
