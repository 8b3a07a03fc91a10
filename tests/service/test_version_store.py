import asyncio
import uuid

from deadpan.cache.redis import RedisCache
from deadpan.kafka.versions import RecordVersion
from deadpan.service.version_store import LOCAL_CAPACITY, VersionStore
from deadpan.settings import CacheSettings, SecuritySettings

POST = RecordVersion(partition=1, offset=5, timestamp=100, is_delete=False)


def test_offsets_order_one_partition_and_timestamps_order_two():
    assert POST._replace(offset=6, timestamp=0).supersedes(POST)
    assert POST._replace(partition=0, offset=0, timestamp=101).supersedes(POST)
    assert POST._replace(partition=0, is_delete=True).supersedes(POST)
    assert not POST.supersedes(POST)


async def test_concurrent_workers_agree_on_the_newest_version(redis_url):
    errors = []
    redis = RedisCache(CacheSettings(redis=redis_url), SecuritySettings(), lambda: errors.append(1))
    namespace = uuid.uuid4().hex
    versions = [POST._replace(partition=index, timestamp=timestamp) for index, timestamp in enumerate([1, 3, 4, 2])]
    await asyncio.gather(*(VersionStore(redis, namespace).advance({"a": version}) for version in versions))
    assert await VersionStore(redis, namespace).find_newer({"a": versions[0], "b": POST}) == {"a": [versions[2]]}
    assert await VersionStore(redis, namespace).advance({"a": versions[1]}) == {"a": versions[2]}
    assert not errors
    await redis.close()


async def test_memory_keeps_the_documented_number_of_posts_and_then_evicts():
    store = VersionStore(None, "")
    older = POST._replace(offset=0)
    await store.advance({"a": POST})
    for prefix, expected in (("first", {"a": [POST]}), ("second", {})):
        await store.advance({f"{prefix}{index}": POST for index in range(LOCAL_CAPACITY)})
        assert await store.find_newer({"a": older}) == expected
