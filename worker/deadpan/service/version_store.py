"""The newest known record of each recent post, which orders records that arrive on different partitions."""

import struct

from deadpan.cache.protocol import compute_cache_key
from deadpan.cache.redis import RedisCache
from deadpan.kafka.versions import RecordVersion, Versions

LOCAL_CAPACITY = 100_000
_MAX_WRITE_ATTEMPTS = 8
_ENCODING = struct.Struct(">iqq?")


class VersionStore:
    """Keeps at least the last LOCAL_CAPACITY post ids in memory. With Redis, all workers share their versions.

    `namespace` identifies the input and output topics.
    """

    def __init__(self, redis: RedisCache | None, namespace: str) -> None:
        self._redis = redis
        self._namespace = f"version {namespace}"
        # An approximate LRU in two generations. Integer keys and bytes values are compact, and invisible to the GC.
        self._recent: dict[int, bytes] = {}
        self._older: dict[int, bytes] = {}

    async def advance(self, versions: Versions) -> Versions:
        """Store each of `versions` unless it is superseded. Return the newer version of those that are."""
        newer: Versions = {}
        updates: dict[str, tuple[bytes | None, bytes]] = {}
        for post_id, version in versions.items():
            stored = self._get_local(post_id)
            if stored and (stored_version := _decode(stored)).supersedes(version):
                newer[post_id] = stored_version
            else:
                encoded = self._recent[hash(post_id)] = _ENCODING.pack(*version)
                updates[post_id] = (stored, encoded)
        if len(self._recent) >= LOCAL_CAPACITY:
            self._older = self._recent
            self._recent = {}

        # Optimistic concurrency: another worker may write between two attempts.
        for _ in range(_MAX_WRITE_ATTEMPTS):
            if not self._redis or not updates:
                break
            conflicts = await self._redis.compare_and_set(list(map(self._build_key, updates)), list(updates.values()))
            retries: dict[str, tuple[bytes | None, bytes]] = {}
            for (post_id, (_, encoded)), stored in zip(updates.items(), conflicts, strict=True):
                if stored and _decode(stored).supersedes(versions[post_id]):
                    newer[post_id] = _decode(stored)
                elif stored and stored != encoded:
                    retries[post_id] = (stored, encoded)
            updates = retries
        return newer

    async def find_newer(self, versions: Versions) -> dict[str, list[RecordVersion]]:
        """Return the stored version of each post for which it supersedes the one in `versions`."""
        shared = await self._redis.read(list(map(self._build_key, versions))) if self._redis else [None] * len(versions)
        newer = {}
        for (post_id, version), shared_entry in zip(versions.items(), shared, strict=True):
            newest = version
            encoded = _ENCODING.pack(*version)
            for stored in (self._get_local(post_id), shared_entry):
                if stored and stored != encoded and _decode(stored).supersedes(newest):
                    newest = _decode(stored)
                    newer[post_id] = [newest]
        return newer

    def _get_local(self, post_id: str) -> bytes | None:
        return self._recent.get(hash(post_id)) or self._older.get(hash(post_id))

    def _build_key(self, post_id: str) -> bytes:
        return compute_cache_key(self._namespace, post_id.encode())


def _decode(encoded: bytes) -> RecordVersion:
    return RecordVersion(*_ENCODING.unpack(encoded))
