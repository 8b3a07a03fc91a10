"""Keeping long texts from occupying every model instance while short posts are waiting."""

import asyncio
import enum
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from deadpan.inference.protocol import Inference
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph

FOREGROUND_HOLD_SECONDS = 5.0


class Priority(enum.Enum):
    FOREGROUND = enum.auto()
    BACKGROUND = enum.auto()


_priority = ContextVar[Priority | None]("priority", default=None)


@contextmanager
def use_priority(priority: Priority | None) -> Iterator[None]:
    """Apply `priority` to the inference calls of this task, and of the tasks that it starts."""
    token = _priority.set(priority)
    try:
        yield
    finally:
        _priority.reset(token)


class PrioritizedInference:
    """For FOREGROUND_HOLD_SECONDS after a foreground call, background calls run one at a time.

    A running call can't be preempted, so this leaves the other instances free. Calls without a priority are unaffected.
    """

    def __init__(self, backend: Inference) -> None:
        self.max_concurrent_requests = backend.max_concurrent_requests
        self._backend = backend
        self._background_lock = asyncio.Lock()
        self._throttled_until = -math.inf

    async def list_versions(self) -> dict[str, list[int]]:
        return await self._backend.list_versions()

    async def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        priority = _priority.get()
        if priority is Priority.FOREGROUND:
            self._throttled_until = time.monotonic() + FOREGROUND_HOLD_SECONDS
        elif priority is Priority.BACKGROUND and time.monotonic() < self._throttled_until:
            async with self._background_lock:
                return await self._backend.run(graph, inputs)
        return await self._backend.run(graph, inputs)

    async def close(self) -> None:
        await self._backend.close()
