"""For one post id, the last output is that of the last input record."""

import json
import signal
import time
import uuid

import pytest
from tests.support.commands import wait_until
from tests.support.pausing import STEPS, build_pausing_command, is_paused
from tests.support.streams import generate_posts


def create_deletes(posts):
    return [{"id": post["id"], "deleted": True} for post in posts]


@pytest.mark.parametrize("step", STEPS)
def test_worker_paused_past_its_session_timeout_leaves_no_stale_verdict(open_streams, step):
    streams = open_streams(partitions=1)
    posts = generate_posts(30)
    streams.send(posts)
    zombie = streams.start_worker(command=build_pausing_command(step))
    wait_until(lambda: is_paused(zombie.process))
    streams.send([*create_deletes(posts[:10]), *({**post, "text": "edited"} for post in posts[10:20])])
    successor = streams.start_worker()
    streams.wait_until_committed()
    successor.stop()
    output_count = len(streams.read_messages("output"))

    zombie.process.send_signal(signal.SIGCONT)
    streams.send([{"id": "after the pause"}])
    streams.wait_until_committed()
    zombie.stop()
    assert streams.find_stale_posts() == []
    # The lease prevents a stale write, unless the pause comes after its check. Then a repair follows the write.
    deleted_keys = {post["id"].encode() for post in posts[:10]}
    late_outputs = streams.read_messages("output")[output_count:]
    assert any(message.value and message.key in deleted_keys for message in late_outputs) == (step == "socket_write")


@pytest.mark.parametrize("shares_redis", [False, True], ids=["one worker", "two workers with Redis"])
def test_older_record_on_another_partition_replaces_no_newer_output(open_streams, redis_url, shares_redis):
    streams = open_streams(redis=redis_url if shares_redis else None)
    posts = generate_posts(30)
    timestamp = int(time.time() * 1000)
    newer_records = [*create_deletes(posts[:10]), *({**post, "text": "edited"} for post in posts[10:20])]
    streams.send(newer_records, partition=1, timestamp_ms=timestamp + 1)
    worker = streams.start_worker()
    streams.wait_until_committed()
    if shares_redis:
        worker.stop()
        worker = streams.start_worker()
    streams.send(posts, partition=0, timestamp_ms=timestamp)
    streams.wait_until_committed()

    assert streams.find_stale_posts() == []
    assert worker.get_metric("posts_total", outcome="superseded") == 20
    sources = [verdict["source"] for verdict in streams.read_json("output")]
    assert sum(source["partition"] == 0 for source in sources) == 10
    assert all(source["timestamp"] == timestamp + source["partition"] for source in sources)


def test_delete_that_another_worker_handles_during_a_write_is_written_again(open_streams, redis_url):
    streams = open_streams(redis=redis_url)
    streams.send([{"id": "raced", "text": "hello"}], partition=0)
    paused = streams.start_worker(command=build_pausing_command("deliver"), session_seconds=120)
    wait_until(lambda: is_paused(paused.process))
    streams.send([{"id": "raced", "deleted": True}], partition=1)
    # Another group, so that the paused worker keeps its partitions and only Redis tells it of the delete.
    other = streams.start_worker(group=uuid.uuid4().hex)
    wait_until(lambda: other.get_metric("posts_total", outcome="deleted"))
    other.stop()
    paused.process.send_signal(signal.SIGCONT)
    streams.wait_until_committed()
    assert paused.get_metric("repairs_total") == 1 and streams.find_stale_posts() == []


def test_delete_needs_only_its_id_and_a_community_key_is_not_one(open_streams):
    streams = open_streams(partitions=1)
    values = [{"id": "7", "text": "kept"}, {"id": "8", "text": "deleted"}, {"id": "8", "deleted": True, "context": 5}]
    streams.send([(b"community", json.dumps(values[0]).encode())])
    streams.send([*((b"7", json.dumps(value).encode()) for value in values[1:]), (b"7", None), (b"unknown", None)])
    worker = streams.start_worker()
    _, (dead_letter,) = streams.wait_until_drained()
    assert dead_letter["source"]["offset"] == 3 and "key of posts with other ids" in dead_letter["error"]["message"]
    is_deleted = {message.key: message.value is None for message in streams.read_messages("output")}
    assert is_deleted == {b"7": False, b"8": True, b"unknown": True}
    assert worker.get_metric("ambiguous_tombstones_total") == 1 and "not keyed by post id" in worker.log
