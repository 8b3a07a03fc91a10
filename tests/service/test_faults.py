"""Fault injection on real servers. Each test checks that every offset that it sent has an outcome."""

import os
import random
import shutil
import signal
import time

import pytest
import redis
from tests.support.commands import wait_until
from tests.support.poison import POISON
from tests.support.streams import generate_posts

from deadpan.settings import BuildSettings
from deadpan.stack.kafka import Kafka
from deadpan.stack.redis import Redis
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.loader import load_recipe
from deadpan_training.export.repository import export_model
from deadpan_training.trainers.trainer import Trainer


def get_scored_count(worker):
    return worker.get_metric("posts_total", outcome="scored") or 0


def test_no_post_is_lost_while_workers_join_stop_and_are_killed(open_streams):
    streams, rng = open_streams(partitions=4), random.Random(1)
    streams.start_worker()
    for round_index in range(3):
        new_worker = streams.start_worker().wait_until_ready()
        streams.send(generate_posts(3_000, round_index))
        time.sleep(rng.uniform(0, 0.5))
        new_worker.stop() if round_index == 1 else streams.workers[-2 - (round_index == 2)].kill()
    assert not streams.wait_until_drained()[1]


def test_worker_resumes_after_a_broker_restart(open_streams, stack):
    kafka = Kafka(stack.directory, properties={"log.flush.interval.messages": 1})
    stack.launch(*kafka.servers)
    streams = open_streams(kafka.addresses["PLAINTEXT"])
    streams.send(generate_posts(8_000))
    worker = streams.start_worker(stall_seconds=3)
    wait_until(lambda: get_scored_count(worker))
    kafka.servers[0].kill()
    wait_until(lambda: worker.get("/readyz")[0] == 503 and worker.get_metric("outage"))
    assert worker.get("/healthz")[0] == 200
    stack.launch(*kafka.servers)
    assert not streams.wait_until_drained()[1]
    worker.wait_until_ready()


def test_worker_survives_triton_outages_and_stays_on_its_model_version(
    open_streams, stack, start_triton, tiny_assets, tiny_repository, tmp_path
):
    repository = shutil.copytree(tiny_repository, tmp_path / "repository")
    triton = start_triton(stack, repository)
    streams = open_streams(triton=triton.address)
    worker = streams.start_worker(triton_timeout=2, poll_seconds=3, stall_seconds=4).wait_until_ready()

    triton.process.send_signal(signal.SIGSTOP)
    streams.send(generate_posts(300, 1))
    wait_until(lambda: worker.get("/readyz")[0] == 503)
    triton.process.send_signal(signal.SIGCONT)
    streams.wait_until_drained()

    triton.kill()
    streams.send(generate_posts(4_000, 2))
    wait_until(lambda: worker.get_metric("outage", server="inference"))
    time.sleep(5)
    assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
    stack.launch(triton)
    (old,) = {verdict["model"] for verdict in streams.wait_until_drained()[0]}

    Trainer(
        load_recipe(str(tiny_assets.recipe), ["seed=1", "members.0.epochs=1"]), [tiny_assets.data], tmp_path / "new"
    ).run()
    new = export_model(TrainedModel(str(tmp_path / "new")), repository, BuildSettings(device="cpu"))
    streams.send(generate_posts(300, 1))
    wait_until(lambda: triton.log_path.read_text().count("successfully loaded 'tiny_") >= 7)
    streams.send(generate_posts(300, 1))
    verdicts, dead_letters = streams.wait_until_drained()
    scores = {}
    for verdict in verdicts:
        probability = verdict["sarcasm"]["probability"]
        assert verdict["model"] == old
        assert scores.setdefault(verdict["post_id"], probability) == pytest.approx(probability, abs=2e-3)
    assert not dead_letters

    # In shadow, the new model reads the same posts and writes shadow_streams.
    shadow_streams = open_streams(triton=triton.address)
    shadow = shadow_streams.start_worker(input=streams.topics["input"], model=new, start="latest").wait_until_ready()
    streams.send(generate_posts(5, 3))
    wait_until(lambda: [verdict["model"] for verdict in shadow_streams.read_json("output")] == [new] * 5)
    assert {verdict["model"] for verdict in streams.wait_until_drained()[0]} == {old}
    shadow.kill()

    # A restart rolls it out, and --model rolls it back.
    worker.wait_until_ready().stop()
    for expected, option in ((new, None), (old, old)):
        successor = streams.start_worker(model=option).wait_until_ready()
        assert successor.get_metric("model_info", model=expected) == 1
        successor.kill()


def test_corrupt_full_hung_or_stopped_redis_changes_no_verdict(open_streams, stack):
    stack.launch(server := Redis(stack.directory))
    client, streams = redis.Redis.from_url(server.url), open_streams(redis=server.url)
    worker = streams.start_worker()

    def corrupt_entries():
        for key in client.scan_iter():
            client.set(key, os.urandom(client.strlen(key)))

    def exhaust_memory():
        client.flushall()
        client.config_set("maxmemory-policy", "noeviction")
        client.config_set("maxmemory", 1)

    for inject_fault in (
        client.ping,
        corrupt_entries,
        exhaust_memory,
        lambda: server.process.send_signal(signal.SIGSTOP),
        server.kill,
    ):
        inject_fault()
        streams.send(generate_posts(50))
        verdicts, dead_letters = streams.wait_until_drained()
    first = {verdict["post_id"]: verdict["sarcasm"]["probability"] for verdict in reversed(verdicts)}
    assert all(v["sarcasm"]["probability"] == pytest.approx(first[v["post_id"]], abs=2e-3) for v in verdicts)
    assert len(verdicts) == 250 and not dead_letters
    assert worker.get_metric("cache_errors_total") and not worker.get_metric("cache_lookups_total", result="hit")


def test_poison_post_is_dead_lettered_and_repeated_failures_trip_the_circuit_breaker(open_streams):
    streams = open_streams(partitions=1)
    streams.send([*generate_posts(50, 1), {"id": "bad", "text": POISON}, *generate_posts(50, 2)])
    worker = streams.start_worker()
    verdicts, (dead_letter,) = streams.wait_until_drained()
    assert len(verdicts) == 100 and dead_letter["error"]["code"] == "inference_failed"
    streams.send([{"id": index, "text": f"{POISON} {index}"} for index in range(50)])
    assert worker.process.wait(90) == 1 and "45 of the last 50 posts failed with inference_failed" in worker.log
    assert streams.fetch_offsets()[0][0] == len(verdicts) + len(streams.read_json("dead_letters")) < 150


def test_worker_commits_across_transactions_and_compaction_with_every_codec(open_streams):
    compacted = {"cleanup_policy": "compact", "segment_ms": "100", "min_cleanable_dirty_ratio": "0.001"}
    streams = open_streams(partitions=1, configs={"input": compacted})
    streams.send(generate_posts(40))
    streams.send(generate_posts(40)[::2])
    wait_until(lambda: streams.send([{"id": "filler"}]) and streams.read_messages("input")[0].offset > 0)
    for seed, codec in enumerate(["gzip", "snappy", "lz4", "zstd"], 1):
        streams.send(generate_posts(30, seed), compression_type=codec, transactional_id=streams.group)
        streams.send(generate_posts(30, "aborted"), transactional_id=streams.group, abort=True)
    worker = streams.start_worker()
    wait_until(lambda: worker.get_metric("consumer_lag") == 0)
    wait_until(lambda: all(committed == end for committed, end in streams.fetch_offsets().values()))
    verdicts = streams.read_json("output")
    assert {(0, m.offset) for m in streams.read_messages("input")} <= {(0, v["source"]["offset"]) for v in verdicts}
    assert {v["post_id"] for v in verdicts} == {"filler", *(p["id"] for p in generate_posts(40))}.union(
        post["id"] for seed in range(1, 5) for post in generate_posts(30, seed)
    )


def test_expired_offsets_stop_the_worker_without_skip_expired(open_streams):
    streams = open_streams(partitions=1)
    streams.send(generate_posts(5))
    worker = streams.start_worker()
    streams.wait_until_drained()
    worker.stop()
    offsets = streams.send(generate_posts(20, 1))
    streams.delete_records("input", before_offset=15)
    strict_worker = streams.start_worker()
    assert strict_worker.process.wait(60) == 1 and "--skip-expired" in strict_worker.log
    assert streams.fetch_offsets()[0] == (5, 25)
    streams.sent_offsets -= set(offsets[:10])
    streams.start_worker(skip_expired=True)
    assert len(streams.wait_until_drained()[0]) == 15


def test_oversized_output_becomes_a_dead_letter_without_record(open_streams):
    small = {"max_message_bytes": "20000"}
    streams = open_streams(partitions=1, configs={"output": small, "dead_letters": small})
    oversized = {"id": "oversized", "text": "hi", "meta": os.urandom(40_000).hex()}
    streams.send([*generate_posts(300, 1), oversized, (b"huge", os.urandom(2_000_000)), *generate_posts(300, 2)])
    streams.start_worker()
    verdicts, dead_letters = streams.wait_until_drained()
    assert len({verdict["post_id"] for verdict in verdicts}) == 600
    assert {(dead_letter["error"]["code"], "record" in dead_letter) for dead_letter in dead_letters} == {
        ("verdict_too_large", False),
        ("invalid_json", False),
    }


def test_rejected_write_stops_the_worker_without_a_commit(open_streams):
    streams = open_streams(partitions=1, configs={"dead_letters": {"cleanup_policy": "compact"}})
    streams.send([(None, b"a compacted topic rejects a record without a key")])
    worker = streams.start_worker()
    assert worker.process.wait(60) == 1 and "Kafka refuses" in worker.log
    assert streams.fetch_offsets()[0] == (0, 1)


def test_liveness_fails_while_work_waits_without_a_known_outage(open_streams, stack, start_triton, tiny_repository):
    triton = start_triton(stack, tiny_repository)
    streams = open_streams(triton=triton.address)
    worker = streams.start_worker(stall_seconds=2.5, shutdown_seconds=1).wait_until_ready()
    time.sleep(3)
    assert worker.get("/healthz")[0] == 200
    triton.process.send_signal(signal.SIGSTOP)
    streams.send(generate_posts(5))
    wait_until(lambda: worker.get("/healthz")[0] == 503)
    worker.stop()
    assert not any(committed for committed, _ in streams.fetch_offsets().values())
    triton.process.send_signal(signal.SIGCONT)
    streams.start_worker()
    assert len(streams.wait_until_drained()[0]) == 5


def test_filtered_events_do_not_keep_the_circuit_breaker_closed(open_streams, tmp_path):
    (tmp_path / "mapping.toml").write_text("when = \"kind == 'post'\"")
    streams = open_streams(partitions=1, mapping=tmp_path / "mapping.toml")
    events = [{"id": index, "text": POISON, "kind": "post" if index % 5 else "like"} for index in range(100)]
    streams.send(events)
    worker = streams.start_worker()
    assert worker.process.wait(120) == 1 and "posts failed with inference_failed" in worker.log
    assert len(streams.read_json("dead_letters")) < 45
