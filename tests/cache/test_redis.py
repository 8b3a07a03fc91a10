"""Failovers of a real Redis and of a real Redis Cluster."""

import asyncio
import signal

import pytest
import redis
from tests.support.commands import wait_until
from tests.support.redis_cluster import start_cluster

from deadpan import Scorer
from deadpan.cache.protocol import compute_cache_key
from deadpan.cache.redis import RedisCache
from deadpan.settings import CacheSettings, SecuritySettings
from deadpan.stack.redis import Redis
from deadpan.stack.server import LOOPBACK, allocate_port

KEYS = [compute_cache_key("test", bytes([index])) for index in range(60)]


def create_cache(url, on_error=lambda: None):
    return RedisCache(CacheSettings(redis=url), SecuritySettings(), on_error)


async def wait_for_values(cache, expected):
    async with asyncio.timeout(60):
        while await cache.read(KEYS) != expected:
            await asyncio.sleep(0.1)


async def test_delete_that_a_demoted_primary_refuses_is_applied_later(stack):
    stack.launch(server := Redis(stack.directory))
    client = redis.Redis.from_url(server.url)
    cache = create_cache(server.url)
    await cache.write(dict.fromkeys(KEYS, b"value"))
    client.replicaof(LOOPBACK, allocate_port())
    await cache.write({KEYS[0]: None})
    assert client.exists(KEYS[0]) and await cache.read(KEYS[:1]) == [None]
    client.replicaof("NO", "ONE")
    await wait_for_values(cache, [None, *[b"value"] * 59])
    assert not client.exists(KEYS[0])
    await cache.close()


async def test_delete_that_an_acl_refuses_is_hidden_and_applied_on_close(stack):
    stack.launch(server := Redis(stack.directory))
    client = redis.Redis.from_url(server.url)
    cache = create_cache(server.url)
    await cache.write(dict.fromkeys(KEYS, b"value"))
    client.execute_command("ACL", "SETUSER", "default", "-del")
    await cache.write({KEYS[0]: None})
    assert await cache.read(KEYS[:2]) == [None, b"value"]
    client.execute_command("ACL", "SETUSER", "default", "+del")
    await cache.close()
    assert not client.exists(KEYS[0])


async def test_more_concurrent_calls_than_connections_all_hit(redis_url):
    cache = create_cache(redis_url, pytest.fail)
    await cache.write({KEYS[0]: b"value"})
    assert await asyncio.gather(*(cache.read(KEYS[:1]) for _ in range(300))) == [[b"value"]] * 300
    await cache.close()


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "hung"])
async def test_cluster_serves_hits_and_applies_deletes_after_the_urls_node_fails(stack, fault):
    servers = start_cluster(stack, with_replica=True)
    clients = [redis.Redis.from_url(server.url) for server in servers]
    cache = create_cache(servers[0].url)
    await cache.ping()
    assert await cache.has_eviction_policy()
    assert await cache.compare_and_set(KEYS, [(None, b"value")] * 60) == [None] * 60
    assert await cache.compare_and_set(KEYS, [(b"other", b"new")] * 60) == [b"value"] * 60
    wait_until(lambda: clients[0].dbsize() == clients[3].dbsize())
    assert all(client.dbsize() for client in clients)

    servers[0].process.send_signal(fault)
    await cache.write(dict.fromkeys(KEYS[:30]))
    await wait_for_values(cache, [None] * 30 + [b"value"] * 30)
    assert sum(client.dbsize() for client in clients[1:]) == 30
    await cache.close()


def test_parent_lookup_works_on_a_cluster(stack, tiny_repository):
    servers = start_cluster(stack)
    with Scorer(tiny_repository, redis=servers[0].url, parent_lookup=True) as writer:
        list(writer.score_many({"id": index, "text": f"parent {index}"} for index in range(20)))
    with Scorer(tiny_repository, redis=servers[1].url, parent_lookup=True) as reader:
        replies = reader.score_many({"id": f"r{index}", "text": "lovely", "parent_id": index} for index in range(20))
        assert [reply["used"] for reply in replies] == [["text", "context"]] * 20
