import base64
import json
import time
from datetime import UTC, datetime

import pytest
from tests.support.commands import run_deadpan, wait_until
from tests.support.streams import generate_posts

from deadpan.samples import DEMO_POSTS
from deadpan.stack.server import allocate_port


def test_verdicts_through_kafka_triton_and_redis_equal_those_in_process(
    open_streams, default_triton, redis_url, scorer
):
    streams = open_streams(triton=default_triton, redis=redis_url)
    sent = [{"id": f"demo-{n}", **post} for n, post in enumerate(DEMO_POSTS)] + generate_posts(100, time.time_ns())
    worker = streams.start_worker()
    for _ in ("cold", "cached"):
        streams.send(sent)
        verdicts, dead_letters = streams.wait_until_drained()
    assert not dead_letters
    assert worker.get_metric("cache_lookups_total", result="hit") >= len(sent)
    expected = {verdict["post_id"]: verdict for verdict in scorer.score_many(sent)}
    for span in (span for verdict in expected.values() for span in verdict["evidence"].get("spans", [])):
        span["probability"] = pytest.approx(span["probability"], abs=0.02)
    for verdict in verdicts:
        reference = expected[verdict["post_id"]]
        assert verdict["sarcasm"]["probability"] == pytest.approx(reference["sarcasm"]["probability"], abs=0.02)
        assert (verdict["model"], verdict["used"], verdict["evidence"]) == (
            reference["model"],
            reference["used"],
            reference["evidence"],
        )


def test_keys_headers_tombstones_dead_letters_and_metrics_match_the_documented_formats(streams):
    trace = ("traceparent", b"00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
    streams.send(
        [
            {"id": 12345678901234567890, "text": "a secret phrase", "meta": {"a": [1]}},
            (b"broken", b"{a secret phrase"),
            (b"missing-id", b'{"text": "a secret phrase"}'),
            {"id": "edited", "text": "first"},
            {"id": "edited", "text": "second"},
            {"id": "edited", "deleted": True},
            (b"tombstoned", None),
            {"id": "blank", "text": " \u200b", "media": [{"path": "a.png"}]},
        ],
        headers=[trace, ("authorization", b"private")],
    )
    worker = streams.start_worker()
    verdicts, dead_letters = streams.wait_until_drained()

    by_key = {}
    for message in streams.read_messages("output"):
        by_key.setdefault(message.key, []).append(message.value and json.loads(message.value))
        assert trace in message.headers and "authorization" not in dict(message.headers)
    assert by_key[b"12345678901234567890"][0]["meta"] == {"a": [1]}
    first, second, tombstone = by_key[b"edited"]
    assert first["id"] != second["id"] and tombstone is None and by_key[b"tombstoned"] == [None]
    assert (by_key[b"blank"][0]["status"], by_key[b"blank"][0]["sarcasm"]) == ("not_assessed", None)
    dead_letters_by_key = {message.key: json.loads(message.value) for message in streams.read_messages("dead_letters")}
    assert {key: dead_letter["error"]["code"] for key, dead_letter in dead_letters_by_key.items()} == {
        b"broken": "invalid_json",
        b"missing-id": "invalid_post",
    }
    assert base64.b64decode(dead_letters_by_key[b"broken"]["record"]) == b"{a secret phrase"

    counts = {name: worker.get_metric("posts_total", outcome=name) for name in ("scored", "deleted", "rejected")}
    assert counts == {"scored": 3, "deleted": 2, "rejected": 2}
    assert worker.get_metric("model_info", model=verdicts[0]["model"]) == 1
    assert worker.get_metric("verdict_age_seconds_count") == 8
    assert worker.get("/healthz")[0] == worker.get("/readyz")[0] == 200
    assert "secret phrase" not in worker.get("/metrics")[1] + worker.log + json.dumps(dead_letters)


def test_sigterm_commits_every_delivered_record(streams):
    streams.send(generate_posts(8_000))
    worker = streams.start_worker()
    wait_until(lambda: worker.get_metric("posts_total", outcome="scored"))
    worker.stop()
    assert len(streams.read_json("output")) == sum(committed for committed, _ in streams.fetch_offsets().values())
    streams.start_worker()
    assert len(streams.wait_until_drained()[0]) == 8_000


@pytest.mark.parametrize("start", ["latest", "time"])
def test_start_applies_only_to_a_new_group(streams, start):
    streams.send(generate_posts(20))
    streams.sent_offsets.clear()
    time.sleep(0.01)
    start = datetime.now(UTC).isoformat() if start == "time" else start
    streams.start_worker(start=start).wait_until_ready().stop()
    streams.send(generate_posts(5, seed=1))
    streams.start_worker(start="latest")
    assert len(streams.wait_until_drained()[0]) == 5


def test_worker_runs_in_process_without_triton_and_redis(open_streams, tiny_repository):
    streams = open_streams(triton=None, model=tiny_repository)
    streams.send(generate_posts(5))
    worker = streams.start_worker()
    assert len(streams.wait_until_drained()[0]) == 5
    assert "in process" in worker.log and "in memory" in worker.log


@pytest.mark.parametrize("setting", ["brokers", "input", "dead_letters", "triton", "redis", "model", "start"])
def test_invalid_setting_gives_a_one_line_error_with_its_flag(streams, setting):
    closed_address = f"127.0.0.1:{allocate_port()}"
    invalid_value = {"brokers": closed_address, "triton": closed_address, "redis": f"redis://{closed_address}"}.get(
        setting, "nonesuch"
    )
    result = run_deadpan("worker", status=1, **streams.options | {setting: invalid_value})
    assert result.stderr.count("\n") == 1 and f"--{setting.replace('_', '-')}" in result.stderr


def test_jetstream_events_become_osprey_actions(streams):
    commit = {"collection": "app.bsky.feed.post", "rkey": "3k", "operation": "create", "record": {"text": "hello"}}
    events = [
        {"did": "did:plc:a", "kind": "commit", "commit": commit},
        {"did": "did:plc:a", "kind": "identity", "identity": {}},
        {"did": "did:plc:a", "kind": "commit", "commit": {**commit, "operation": "delete", "record": None}},
    ]
    streams.send([(b"did:plc:a", json.dumps(event).encode()) for event in events])
    worker = streams.start_worker(mapping="jetstream", output_format="osprey")
    wait_until(lambda: all(committed == end for committed, end in streams.fetch_offsets().values()))
    created, deleted = streams.read_json("output")
    assert type(created["data"]["action_id"]) is int and created["data"]["action_name"] == "deadpan_verdict"
    assert datetime.fromisoformat(created["send_time"]).tzinfo
    assert created["data"]["data"]["post_id"] == "at://did:plc:a/app.bsky.feed.post/3k"
    assert deleted["data"]["data"]["status"] == "deleted"
    assert worker.get_metric("posts_total", outcome="passed_over") == 1 and not streams.read_json("dead_letters")


def test_end_stops_the_worker_and_a_later_one_resumes_there(streams):
    for partition in (0, 1):
        streams.send(generate_posts(20, seed=partition), partition=partition)
    assert streams.start_worker(end="0:5,1:12").process.wait(60) == 0
    assert streams.fetch_offsets() == {0: (5, 20), 1: (12, 20)} and len(streams.read_json("output")) == 17
    assert streams.start_worker(end="0:3").process.wait(60) == 0
    assert streams.fetch_offsets() == {0: (5, 20), 1: (20, 20)} and len(streams.read_json("output")) == 25


def test_static_member_restarts_within_its_session_and_compresses_with_gzip(streams):
    """A dynamic member's replacement would wait for the session timeout, which is longer than this test allows."""
    options = {"group_instance_id": "worker-0", "session_seconds": 600, "kafka_compression": "gzip"}
    streams.start_worker(**options).wait_until_ready().kill()
    streams.send(generate_posts(5))
    replacement = streams.start_worker(**options)
    assert len(streams.wait_until_drained()[0]) == 5
    assert streams.read_compression_codecs("output") == {"gzip"}
    streams.start_worker(**options)
    assert replacement.process.wait(60) == 1 and "--group-instance-id" in replacement.log


def test_feed_with_nothing_to_score_is_reported_by_the_worker_and_by_doctor(streams):
    streams.send([{"id": index, "body": "a secret phrase"} for index in range(100)])
    worker = streams.start_worker()
    streams.wait_until_drained()
    for output in (worker.log, run_deadpan("doctor", status=1, **streams.options).stdout):
        assert "id, body" in output and "--column" in output and "secret phrase" not in output
    assert "FIX" not in run_deadpan("doctor", column="text=body", **streams.options).stdout
