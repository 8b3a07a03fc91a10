"""Sending commands to a single Redis or to a Redis Cluster, whichever the URL names."""

import asyncio
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlsplit

from redis.asyncio import Redis
from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    AskError,
    ClusterError,
    ReadOnlyError,
    RedisClusterException,
    RedisError,
    ResponseError,
    TryAgainError,
)

from deadpan.errors import DeadpanError
from deadpan.settings import CacheSettings, SecuritySettings
from deadpan.settings.secrets import read_secret, require_encryption

REDIS_ERRORS = (RedisError, RedisClusterException, OSError, TimeoutError)

Command = Sequence[str | bytes | int]

# These replies mean that a failover is under way or has happened.
_FAILOVER_ERRORS = (ReadOnlyError, ClusterError, AskError, TryAgainError)
_NODE_TIMEOUT_SECONDS = 1.0


class RedisConnection:
    """Connects on first use. Its asynchronous methods raise REDIS_ERRORS, and the caller sets their timeouts."""

    def __init__(self, settings: CacheSettings, security: SecuritySettings) -> None:
        self._url = settings.redis or ""
        self._options: dict[str, Any] = {"password": read_secret("redis_password")}
        try:
            url_parts = urlsplit(self._url)
            if url_parts.scheme == "rediss" and settings.redis_ca:
                self._options["ssl_ca_certs"] = str(settings.redis_ca)
            self._standalone = Redis.from_url(self._url, **self._options)
        except ValueError:
            raise DeadpanError("`redis=` must be a URL such as redis://localhost:6379/0") from None
        if self._standalone.get_connection_kwargs().get("password"):
            is_encrypted = url_parts.scheme != "redis"
            require_encryption("Redis", is_encrypted, security.allow_cleartext_password, "use a rediss:// URL")
        self.address = url_parts.netloc.rpartition("@")[2]
        self._client: Redis | RedisCluster | None = None
        self._cluster_addresses: list[tuple[str, int]] = []
        self._connect_lock = asyncio.Lock()

    async def group_by_slot[Item](self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Return the groups of `items` that may share a command, where each item has one key."""
        if isinstance(await self._connect(), RedisCluster):
            return [[item] for item in items]
        return [items] if items else []

    async def execute(self, commands: Sequence[Command]) -> list[Any]:
        """Return the replies, after one round trip per node. A refused command's reply is a ResponseError."""
        client = await self._connect()
        pipeline = client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        replies: list[Any] = await pipeline.execute(raise_on_error=False)
        for reply in replies:
            is_refusal = isinstance(reply, ResponseError) and not isinstance(reply, _FAILOVER_ERRORS)
            if isinstance(reply, Exception) and not is_refusal:
                raise reply
        return replies

    async def execute_on_primaries(self, *command: str) -> list[Any]:
        """Return each primary's reply to a command without keys."""
        client = await self._connect()
        if isinstance(client, RedisCluster):
            return [await node.execute_command(*command) for node in client.get_primaries()]
        return [await client.execute_command(*command)]

    async def disconnect(self) -> None:
        """Close the connections. The next call resolves the URL, and discovers a cluster's nodes, again."""
        client = self._client
        self._client = None
        if isinstance(client, RedisCluster):
            self._cluster_addresses = [(node.host, int(node.port)) for node in client.get_nodes()]
            await client.aclose()
        await self._standalone.aclose()

    async def _connect(self) -> Redis | RedisCluster:
        if self._client is not None:
            return self._client
        async with self._connect_lock:
            if self._client is None:
                is_cluster = bool(self._cluster_addresses) or await self._is_cluster_enabled()
                self._client = await self._connect_to_cluster() if is_cluster else self._standalone
            return self._client

    async def _is_cluster_enabled(self) -> bool:
        try:
            # Unlike INFO, which an ACL often denies, HELLO is always allowed.
            reply = await self._standalone.execute_command("HELLO")
        except ResponseError:
            return False
        fields = reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
        return fields.get(b"mode") == b"cluster"

    async def _connect_to_cluster(self) -> RedisCluster:
        cluster = RedisCluster.from_url(
            self._url,
            # The URL's node may be the one that failed.
            startup_nodes=[ClusterNode(host, port) for host, port in self._cluster_addresses],
            retry=Retry(NoBackoff(), 0),
            socket_timeout=_NODE_TIMEOUT_SECONDS,
            socket_connect_timeout=_NODE_TIMEOUT_SECONDS,
            **self._options,
        )
        return await cluster.initialize()
