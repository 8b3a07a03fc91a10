"""The cache that workers share."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from deadpan.cache.circuit_breaker import ProbingCircuitBreaker
from deadpan.cache.protocol import compute_cache_key
from deadpan.cache.redis_connection import REDIS_ERRORS, Command, RedisConnection
from deadpan.errors import DeadpanError
from deadpan.observability.log import log
from deadpan.settings import CacheSettings, SecuritySettings

_CALL_TIMEOUT_SECONDS = 1.0
_CONNECT_TIMEOUT_SECONDS = 5.0
_PROBE_INTERVAL_SECONDS = 2.0
_PROBE_KEY = compute_cache_key("probe", b"")
# The client raises an error at 100 connections.
_MAX_CONCURRENT_CALLS = 32
_MAX_PENDING_DELETES = 100_000
_CHECKSUM_BYTES = 4
_COMPARE_AND_SET = b"""
local conflicts = {}
for index, key in ipairs(KEYS) do
  local stored = redis.call('GET', key)
  conflicts[index] = stored ~= ARGV[2 * index - 1] and stored
  if not conflicts[index] then redis.call('SET', key, ARGV[2 * index], 'EX', ARGV[#ARGV]) end
end
return conflicts
"""
# MSET has no expiry, and the client spends ten times as long on a command as on an argument.
_SET_ALL = b"for index, key in ipairs(KEYS) do redis.call('SET', key, ARGV[index], 'EX', ARGV[#ARGV]) end"


class RedisCache:
    """A Cache on Redis or Redis Cluster. After a failure, a circuit breaker bypasses it until it recovers.

    `on_error` is called for each failed call.
    """

    def __init__(self, settings: CacheSettings, security: SecuritySettings, on_error: Callable[[], None]) -> None:
        self._connection = RedisConnection(settings, security)
        self._ttl_seconds = settings.cache_seconds
        self._on_error = on_error
        self._circuit_breaker = ProbingCircuitBreaker(self._probe, REDIS_ERRORS, _PROBE_INTERVAL_SECONDS)
        self._call_slots = asyncio.Semaphore(_MAX_CONCURRENT_CALLS)
        # A deleted post must not reappear after an outage, so deletes are kept until Redis accepts them.
        self._pending_deletes: set[bytes] = set()

    async def ping(self) -> None:
        """Raise DeadpanError unless Redis responds."""
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                await self._connection.execute_on_primaries("PING")
        except REDIS_ERRORS as error:
            raise DeadpanError(f"`redis=`: can't use {self._connection.address} ({type(error).__name__})") from None

    async def has_eviction_policy(self) -> bool:
        """Return False if a primary reports no `maxmemory`, or the policy `noeviction`."""
        reports = await self._call(lambda: self._connection.execute_on_primaries("INFO", "memory"))
        return all(memory["maxmemory"] > 0 and memory["maxmemory_policy"] != "noeviction" for memory in reports or ())

    async def read(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = await self._fetch_entries(keys, lambda indices: ["MGET", *(keys[index] for index in indices)])
        return [None if key in self._pending_deletes else value for key, value in zip(keys, values, strict=True)]

    async def write(self, entries: Mapping[bytes, bytes | None]) -> None:
        if len(self._pending_deletes) < _MAX_PENDING_DELETES:
            self._pending_deletes.update(key for key, value in entries.items() if value is None)
        if entries:
            await self._call(lambda: self._flush(entries))

    async def compare_and_set(
        self, keys: Sequence[bytes], updates: Sequence[tuple[bytes | None, bytes]]
    ) -> list[bytes | None]:
        """Apply each (expected, new) pair unless its key holds another value. Return that value, or else None."""

        def build_command(indices: Sequence[int]) -> Command:
            command: list[str | bytes | int] = ["EVAL", _COMPARE_AND_SET, len(indices)]
            command += (keys[index] for index in indices)
            for index in indices:
                command += (_add_checksum(keys[index], value) if value else b"" for value in updates[index])
            return [*command, self._ttl_seconds]

        return await self._fetch_entries(keys, build_command)

    async def close(self) -> None:
        self._circuit_breaker.stop_probing()
        if self._pending_deletes:
            with suppress(*REDIS_ERRORS):
                await asyncio.wait_for(self._reconnect_and_flush(), _CALL_TIMEOUT_SECONDS)
        await self._connection.disconnect()

    async def _fetch_entries(
        self, keys: Sequence[bytes], build_command: Callable[[Sequence[int]], Command]
    ) -> list[bytes | None]:
        """Return each key's value. `build_command` maps key indices to a command that returns their entries."""

        async def fetch() -> list[bytes | None]:
            groups = await self._connection.group_by_slot(range(len(keys)))
            replies = await self._execute(list(map(build_command, groups)))
            entries: list[bytes | None] = []
            for indices, reply in zip(groups, replies, strict=True):
                entries += [None] * len(indices) if isinstance(reply, Exception) else reply
            return list(map(_verify_entry, keys, entries, strict=True))

        return (await self._call(fetch) if keys else None) or [None] * len(keys)

    async def _flush(self, entries: Mapping[bytes, bytes | None]) -> None:
        """Send the pending deletes, then `entries`."""
        deletes = self._pending_deletes.union(key for key, value in entries.items() if value is None)
        delete_groups = await self._connection.group_by_slot(list(deletes))
        commands: list[Command] = [["DEL", *keys] for keys in delete_groups]
        updates = {key: _add_checksum(key, value) for key, value in entries.items() if value is not None}
        for keys in await self._connection.group_by_slot(list(updates)):
            if len(keys) == 1:
                commands.append(["SET", keys[0], updates[keys[0]], b"EX", self._ttl_seconds])
            else:
                commands.append(
                    ["EVAL", _SET_ALL, len(keys), *keys, *map(updates.__getitem__, keys), self._ttl_seconds]
                )
        for keys, reply in zip(delete_groups, await self._execute(commands), strict=False):
            if not isinstance(reply, Exception):
                self._pending_deletes.difference_update(keys)

    async def _execute(self, commands: Sequence[Command]) -> list[Any]:
        replies = await self._connection.execute(commands)
        # A full Redis refuses writes but still serves reads, so a refusal does not trip the circuit breaker.
        if any(isinstance(reply, Exception) for reply in replies):
            self._on_error()
        return replies

    async def _call[Reply](self, command: Callable[[], Awaitable[Reply]]) -> Reply | None:
        """Return the command's reply, or None if it fails or the circuit breaker is open."""
        async with self._call_slots:
            if self._circuit_breaker.is_open:
                return None
            try:
                async with asyncio.timeout(_CALL_TIMEOUT_SECONDS):
                    return await command()
            except REDIS_ERRORS as error:
                self._on_error()
                if not self._circuit_breaker.is_open:
                    log.warning("Redis failed; going on without the cache", cause=type(error).__name__)
                    self._circuit_breaker.trip()
                return None

    async def _probe(self) -> None:
        try:
            await asyncio.wait_for(self._reconnect_and_flush(), _CONNECT_TIMEOUT_SECONDS)
        except REDIS_ERRORS:
            self._on_error()
            raise
        log.info("Redis is back")

    async def _reconnect_and_flush(self) -> None:
        """An open connection would stay on a demoted primary after its name moved to the new one."""
        await self._connection.disconnect()
        await self._connection.execute_on_primaries("PING")
        # A replica answers PING, but refuses a delete.
        await self._flush({_PROBE_KEY: None})


def _add_checksum(key: bytes, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(key)).to_bytes(_CHECKSUM_BYTES) + value


def _verify_entry(key: bytes, entry: bytes | None) -> bytes | None:
    """Return the entry's value, or None if its checksum is wrong."""
    return entry[_CHECKSUM_BYTES:] if entry and entry == _add_checksum(key, entry[_CHECKSUM_BYTES:]) else None
