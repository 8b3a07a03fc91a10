"""The interface of a cache backend."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Protocol


class Cache(Protocol):
    """A best-effort key-value store: `read` and `write` never raise, and a corrupt entry is a miss."""

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """Return the value of each key, or None for a miss."""

    async def write(self, entries: Mapping[bytes, bytes | None]) -> None:
        """Store `entries` with the cache's TTL. A value of None deletes the entry."""

    async def close(self) -> None: ...


def compute_cache_key(namespace: str, content: bytes) -> bytes:
    """Return the key for `content`. `namespace` must identify everything else that the value depends on."""
    return b"deadpan:1:" + hashlib.sha256(f"{namespace}\0".encode() + content).hexdigest()[:32].encode()
