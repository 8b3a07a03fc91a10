"""The contract tests of both cache backends."""

import asyncio
import os

import pytest
from tests.support.redis_cluster import start_cluster

from deadpan.cache.memory import MemoryCache
from deadpan.cache.protocol import compute_cache_key
from deadpan.cache.redis import RedisCache
from deadpan.settings import CacheSettings, SecuritySettings


@pytest.fixture
def redis_cluster_url(stack):
    return start_cluster(stack)[0].url


@pytest.fixture(params=["memory", "redis_url", "redis_cluster_url"])
def cache(request):
    if request.param == "memory":
        return MemoryCache(1)
    return RedisCache(
        CacheSettings(redis=request.getfixturevalue(request.param), cache_seconds=1), SecuritySettings(), pytest.fail
    )


async def test_entries_are_stored_removed_and_expire(cache):
    first, second, absent = (compute_cache_key("test", os.urandom(8)) for _ in range(3))
    assert await cache.read([]) == []
    await cache.write({first: b"\x00one", second: b"two"})
    assert await cache.read([second, absent, first]) == [b"two", None, b"\x00one"]
    await cache.write({second: None})
    assert await cache.read([first, second]) == [b"\x00one", None]
    await asyncio.sleep(1.1)
    assert await cache.read([first]) == [None]
    await cache.close()


async def test_memory_cache_is_bounded_and_evicts_the_oldest():
    cache, keys = MemoryCache(60, capacity_bytes=10_000), [bytes([n]) for n in range(100)]
    await cache.write(dict.fromkeys(keys, b"x" * 1_000))
    found = await cache.read(keys)
    assert found[0] is None and found[-1] and sum(map(len, filter(None, found))) <= 10_000
