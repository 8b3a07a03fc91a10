"""A long seeded run of faults on three brokers. DEADPAN_SOAK_ROUNDS and DEADPAN_SOAK_SEED change it."""

import json
import os
import random
import signal
import subprocess
import tarfile
import time
from collections import Counter
from pathlib import Path

import pytest
from tests.support.commands import DEADPAN, format_flags
from tests.support.media_server import serve_media
from tests.support.poison import POISON, create_poisoned_repository
from tests.support.streams import generate_posts, get_offset

from deadpan.stack.kafka import Kafka
from deadpan.stack.redis import Redis

# A tiny model with an image path.
REPOSITORY_ARCHIVE = Path(__file__).parents[1] / "compatibility" / "release_0_1_0" / "repository.tar.xz"


@pytest.fixture
def media_server():
    with serve_media() as server:
        yield server


@pytest.mark.soak
def test_no_post_is_lost_or_stale(open_streams, stack, start_triton, media_server, tmp_path):
    rng = random.Random(os.environ.get("DEADPAN_SOAK_SEED", "0"))
    round_count = int(os.environ.get("DEADPAN_SOAK_ROUNDS", "16"))
    kafka = Kafka(stack.directory, brokers=3)
    redis = Redis(stack.directory)
    stack.launch(*kafka.servers, redis)
    with tarfile.open(REPOSITORY_ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    triton = start_triton(stack, create_poisoned_repository(tmp_path / "repository", tmp_path / "poisoned"))
    options = {"triton": triton.address, "redis": redis.url, "media_hosts": media_server.host, "media_timeout": 2}
    streams = open_streams(kafka.addresses["PLAINTEXT"], partitions=6, replicas=3, triton_timeout=5, **options)
    workers = [streams.start_worker().wait_until_ready() for _ in range(2)]
    media_posts = []
    redrive_counts = Counter()

    def edit_and_delete(posts, count):
        chosen = rng.sample(posts, min(count, len(posts)))
        streams.send([rng.choice([{"text": "edited"}, {"deleted": True}]) | {"id": post["id"]} for post in chosen])

    def restart_server(server):
        server.kill()
        time.sleep(rng.uniform(1, 6))
        stack.launch(server)

    def replace_worker(is_graceful):
        worker = workers.pop(rng.randrange(2))
        worker.stop() if is_graceful else worker.kill()
        workers.append(streams.start_worker().wait_until_ready())

    def pause_process(process):
        process.send_signal(signal.SIGSTOP)
        edit_and_delete(posts, 500)
        time.sleep(8)
        process.send_signal(signal.SIGCONT)

    def run_redrive():
        media_server.released.set()
        command = [*DEADPAN, "redrive", *format_flags(**streams.options | {"triton_timeout": 60})]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as redrive:
            while redrive.poll() is None:
                edit_and_delete(media_posts, 1)
                time.sleep(1)
            assert redrive.returncode == 0
            redrive_counts.update(json.load(redrive.stdout))
        media_server.released.clear()

    faults = {
        "worker killed": lambda: replace_worker(is_graceful=False),
        "worker stopped": lambda: replace_worker(is_graceful=True),
        "worker paused": lambda: pause_process(rng.choice(workers).process),
        # Each broker leads some of the partitions.
        "leader killed": lambda: restart_server(rng.choice(kafka.servers)),
        "Triton killed": lambda: restart_server(triton),
        "Triton hung": lambda: pause_process(triton.process),
        "Redis killed": lambda: restart_server(redis),
        "redrive": run_redrive,
    }
    plan = rng.sample(list(faults) * -(-round_count // len(faults)), round_count)
    for round_index, fault in enumerate(plan):
        posts = generate_posts(3_000, round_index)
        for post in rng.sample(posts, 30):
            post["media"] = media_server.create_media(rng.choice(["/hang", "/slow/1", "/image"]))
            media_posts.append(post)
        streams.send([*posts, {"id": f"poison-{round_index}", "text": POISON}, (b"bad", b"{")])
        edit_and_delete(posts, 250)
        time.sleep(rng.uniform(0, 0.3))
        faults[fault]()
        edit_and_delete(posts, 250)

    _, dead_letters = streams.wait_until_drained(300)
    for worker in workers:
        worker.stop()
    errors = {get_offset(dead_letter["source"]): str(dead_letter["error"]) for dead_letter in dead_letters}
    assert len(errors) == 2 * round_count, Counter(errors.values())
    assert set(streams.find_stale_posts()) == {f"poison-{round_index}" for round_index in range(round_count)}
    duplicate_count = len(streams.read_messages("output")) + len(dead_letters) - len(streams.sent_offsets)
    print(f"\n{len(streams.sent_offsets)} records, 0 lost, 0 stale, {duplicate_count} duplicates or redriven")
    print(f"Faults: {dict(Counter(plan))}\nRedrive: {dict(redrive_counts)}")
