"""Helpers for asyncio tasks, and for queues between threads."""

import asyncio
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

_POLL_SECONDS = 0.1
_TIME_SLICE_SECONDS = 0.003


async def gather_or_cancel[Result](awaitables: Iterable[Awaitable[Result]]) -> list[Result]:
    """Like asyncio.gather, but the first exception cancels the remaining tasks."""
    awaitables = list(awaitables)
    if len(awaitables) == 1:
        return [await awaitables[0]]
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def gather_with_limit[Result](calls: Iterable[Callable[[], Awaitable[Result]]], limit: int) -> list[Result]:
    """Like `gather_or_cancel`, with at most `limit` of `calls` running at once."""
    slots = asyncio.Semaphore(limit)

    async def run_call(call: Callable[[], Awaitable[Result]]) -> Result:
        async with slots:
            return await call()

    return await gather_or_cancel(map(run_call, calls))


async def collect_results[Result](results: Iterable[Result], may_block: bool) -> list[Result]:
    """Return `list(results)` of a lazy CPU-bound iterable, while the event loop keeps running.

    It yields to the loop between results, which is cheaper than sharing the GIL with a thread. With `may_block`, one
    result can take many milliseconds, so a thread is used.
    """
    if may_block:
        return await asyncio.to_thread(list, results)
    collected = []
    deadline = time.monotonic() + _TIME_SLICE_SECONDS
    for result in results:
        collected.append(result)
        if time.monotonic() > deadline:
            await asyncio.sleep(0)
            deadline = time.monotonic() + _TIME_SLICE_SECONDS
    return collected


@dataclass(frozen=True, slots=True)
class _EndOfItems:
    error: BaseException | None = None


class Prefetcher[Item]:
    """Iterates `items` in a daemon thread, up to `capacity` items ahead of the consumer, until `cancelled` is set.

    An exception from `items` is raised to the consumer after the items before it.
    """

    def __init__(self, items: Iterable[Item], capacity: int, cancelled: threading.Event) -> None:
        self._queue: queue.Queue[Item | _EndOfItems] = queue.Queue(capacity)
        self._cancelled = cancelled
        threading.Thread(target=self._produce, args=(items,), daemon=True).start()

    def __iter__(self) -> Iterator[Item]:
        for (item,) in self.iterate_batches(max_size=1, linger_seconds=0):
            yield item

    def iterate_batches(self, max_size: int, linger_seconds: float) -> Iterator[list[Item]]:
        """Yield non-empty batches. A batch ends at `max_size`, or when no item arrives for `linger_seconds`."""
        end: _EndOfItems | None = None
        while end is None and not self._cancelled.is_set():
            batch: list[Item] = []
            with suppress(queue.Empty):
                while end is None and len(batch) < max_size:
                    item = self._queue.get(timeout=linger_seconds if batch else _POLL_SECONDS)
                    if isinstance(item, _EndOfItems):
                        end = item
                    else:
                        batch.append(item)
            if batch:
                yield batch
        if end and end.error:
            raise end.error

    def _produce(self, items: Iterable[Item]) -> None:
        try:
            if all(map(self._put, items)):
                self._put(_EndOfItems())
        except BaseException as error:
            self._put(_EndOfItems(error))

    def _put(self, item: Item | _EndOfItems) -> bool:
        """Block until `item` is queued. Returns False if cancelled first."""
        while not self._cancelled.is_set():
            with suppress(queue.Full):
                self._queue.put(item, timeout=_POLL_SECONDS)
                return True
        return False
