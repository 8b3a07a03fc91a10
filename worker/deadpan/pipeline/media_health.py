"""The circuit breaker that skips media while an image or speech model is broken and the text model works."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Literal

from deadpan.errors import InferenceError, MissingDependencyError, OutageError, format_cli_message
from deadpan.media.limits import MediaError
from deadpan.observability.log import log

MODEL_ERRORS = (OutageError, InferenceError, MissingDependencyError)
COOLDOWN_SECONDS = 10.0

ModelKind = Literal["image", "speech"]
_MODEL_NAMES = {"image": "an image model", "speech": "the speech model"}


class ModelCircuitBreaker:
    """`check_text` raises OutageError, and `check_media` one of MODEL_ERRORS, if its models fail on a plain input."""

    def __init__(
        self, kind: ModelKind, check_text: Callable[[], Awaitable[object]], check_media: Callable[[], Awaitable[object]]
    ) -> None:
        self._kind = kind
        self._check_text = check_text
        self._check_media = check_media
        self._lock = asyncio.Lock()
        self._skip_reason: MediaError | None = None
        self._close_time = 0.0

    def get_skip_reason(self) -> MediaError | None:
        """Return why media must be skipped, or None if the breaker is closed."""
        return self._skip_reason if time.monotonic() < self._close_time else None

    async def diagnose(self) -> MediaError | None:
        """After a failure, open the breaker if only `check_media` fails. Raises OutageError if text fails too."""
        await self._check_text()
        async with self._lock:
            if skip_reason := self.get_skip_reason():
                return skip_reason
            try:
                await self._check_media()
            except MODEL_ERRORS as error:
                # The whole server may have failed since the first check.
                await self._check_text()
                self._open(error)
                return self._skip_reason
            return None

    def _open(self, error: Exception) -> None:
        cause = format_cli_message(error)
        log.warning(f"{_MODEL_NAMES[self._kind].capitalize()} failed, so media is skipped", cause=cause)
        # Other causes name Triton's address, which must not reach a verdict.
        reason = cause if isinstance(error, MissingDependencyError) else None
        self._skip_reason = create_unavailable_error(reason, self._kind)
        self._close_time = time.monotonic() + COOLDOWN_SECONDS


def create_unavailable_error(reason: str | None = None, kind: ModelKind = "image") -> MediaError:
    reason = reason or f"{_MODEL_NAMES[kind]} is not served, or fails"
    return MediaError(f"{kind}_model_unavailable", reason, retryable=True)
