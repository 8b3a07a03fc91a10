"""A bounded cache in this process."""

import time
from collections import OrderedDict
from collections.abc import Mapping, Sequence

_ENTRY_OVERHEAD_BYTES = 300


class MemoryCache:
    """A Cache that evicts its oldest entries when they expire or exceed `capacity_bytes`."""

    def __init__(self, ttl_seconds: float, capacity_bytes: int = 64 * 2**20) -> None:
        self._ttl_seconds = ttl_seconds
        self._free_bytes = capacity_bytes
        self._entries: OrderedDict[bytes, tuple[float, bytes]] = OrderedDict()

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self._evict()
        return [entry[1] if (entry := self._entries.get(key)) else None for key in keys]

    async def write(self, entries: Mapping[bytes, bytes | None]) -> None:
        expiry = time.monotonic() + self._ttl_seconds
        for key, value in entries.items():
            self._remove(key)
            if value is not None:
                self._entries[key] = (expiry, value)
                self._free_bytes -= len(value) + _ENTRY_OVERHEAD_BYTES
        self._evict()

    async def close(self) -> None:
        self._entries.clear()

    def _evict(self) -> None:
        """Entries are in insertion order, which is also the order of expiry."""
        while self._entries:
            key, (expiry, _) = next(iter(self._entries.items()))
            if self._free_bytes >= 0 and expiry > time.monotonic():
                return
            self._remove(key)

    def _remove(self, key: bytes) -> None:
        if entry := self._entries.pop(key, None):
            self._free_bytes += len(entry[1]) + _ENTRY_OVERHEAD_BYTES
