"""A read-through cache in which concurrent requests for one key compute its entry once."""

import asyncio
from collections.abc import Awaitable, Callable

from deadpan.cache.protocol import Cache
from deadpan.observability.metrics import Metrics


class SingleFlightCache:
    def __init__(self, cache: Cache, metrics: Metrics) -> None:
        self._cache = cache
        self._metrics = metrics
        self._in_flight: dict[bytes, asyncio.Event] = {}

    async def load_or_compute(self, key: bytes, compute: Callable[[], Awaitable[bytes]]) -> bytes:
        """Return the entry of `key`. Concurrent requests wait for the first, and then read its cache entry."""
        (entry,) = await self._cache.read([key])
        if not entry and key in self._in_flight:
            await self._in_flight[key].wait()
            (entry,) = await self._cache.read([key])
        self._metrics.cache_lookups.labels("hit" if entry else "miss").inc()
        if entry:
            return entry
        finished = self._in_flight[key] = asyncio.Event()
        try:
            entry = await compute()
            await self._cache.write({key: entry})
        finally:
            finished.set()
            self._in_flight.pop(key, None)
        return entry
