"""Fresh input, output and dead-letter topics, and worker processes that consume them."""

import asyncio
import itertools
import json
import os
import signal
import subprocess
import time
import urllib.error
import urllib.request
import uuid

from aiokafka import AIOKafkaClient, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, RecordsToDelete
from aiokafka.protocol.fetch import FetchRequest
from prometheus_client.parser import text_string_to_metric_families

from deadpan.kafka.connection import Cluster, list_partitions
from deadpan.kafka.messages import get_post, parse_message
from deadpan.kafka.reader import iterate_blocking, read_range
from deadpan.samples import generate_texts
from deadpan.settings import KafkaSettings
from deadpan.stack.kafka import create_topics
from deadpan.stack.server import allocate_port
from tests.support.commands import DEADPAN, format_flags, wait_until

TRITONS = {}
"""The Triton servers that the tests started, by address."""


def generate_posts(count, seed=0):
    texts = itertools.islice(generate_texts(seed), count)
    return [{"id": f"{seed}-{index}", "text": text} for index, text in enumerate(texts)]


class Worker:
    def __init__(self, directory, env=None, command=DEADPAN, **options):
        self.port = allocate_port()
        self._log_path = directory / f"worker-{self.port}.log"
        with self._log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                [*command, "worker", *format_flags(metrics_port=self.port, **options)],
                stdout=log_file,
                stderr=log_file,
                env={**os.environ, **(env or {})},
            )

    @property
    def log(self):
        return self._log_path.read_text()

    def get(self, path):
        """Return the HTTP status and body. The status is None if the port is closed."""
        assert self.process.poll() is None, self.log
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, ""
        except OSError:
            return None, ""

    def wait_until_ready(self):
        wait_until(lambda: self.get("/readyz")[0] == 200)
        return self

    def get_metric(self, name, **labels):
        """Return the sum of the matching samples, or None."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"deadpan_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(45) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Streams:
    """A role is `input`, `output` or `dead_letters`. `configs` holds topic configurations by role."""

    def __init__(self, brokers, directory, partitions=2, replicas=1, configs=None, **worker_options):
        self.brokers = brokers
        self.group = f"test-{uuid.uuid4().hex[:8]}"
        self.topics = {role: f"{self.group}-{role}" for role in ("input", "output", "dead_letters")}
        for role, topic in self.topics.items():
            create_topics(brokers, [topic], partitions, replicas, **(configs or {}).get(role, {}))
        self.options = {"brokers": brokers, **self.topics, **worker_options}
        self.cluster = Cluster(KafkaSettings(brokers=brokers))
        self.sent_offsets = set()
        self.workers = []
        self._directory = directory
        self._partition_count = partitions

    def start_worker(self, **options):
        # Killing the previous worker may have crashed Triton, and a worker cannot start until it is back.
        triton = TRITONS.get(self.options.get("triton"))
        if self.workers and triton:
            time.sleep(0.3)
            triton.wait_until_ready()
        defaults = {"group": self.group, "session_seconds": 3, **self.options}
        self.workers.append(Worker(self._directory, **defaults | options))
        return self.workers[-1]

    def send(self, messages, headers=None, abort=False, partition=None, timestamp_ms=None, **producer_options):
        """Produce posts or (key, value) pairs. Return their (partition, offset) pairs, unless they are aborted."""

        def encode(message):
            return (
                message if isinstance(message, tuple) else (str(message["id"]).encode(), json.dumps(message).encode())
            )

        async def produce(producer):
            acknowledgements = [
                await producer.send(self.topics["input"], value, key, partition, timestamp_ms, headers=headers)
                for key, value in map(encode, messages)
            ]
            return await asyncio.gather(*acknowledgements)

        async def run_producer():
            options = {"enable_idempotence": True, "max_request_size": 2**23, **producer_options}
            async with AIOKafkaProducer(bootstrap_servers=self.brokers, **options) as producer:
                if "transactional_id" not in options:
                    return await produce(producer)
                await producer.begin_transaction()
                records = await produce(producer)
                await (producer.abort_transaction() if abort else producer.commit_transaction())
                return [] if abort else records

        offsets = [(record.partition, record.offset) for record in asyncio.run(run_producer())]
        self.sent_offsets.update(offsets)
        return offsets

    def read_messages(self, role_or_topic):
        topic = self.topics.get(role_or_topic, role_or_topic)
        messages = iterate_blocking(read_range(self.cluster, topic, role_or_topic))
        return sorted(messages, key=lambda message: (message.partition, message.offset))

    def read_json(self, role_or_topic):
        """Return the decoded values, without tombstones."""
        return [json.loads(message.value) for message in self.read_messages(role_or_topic) if message.value]

    def read_compression_codecs(self, role):
        """Return the codec of the first record batch in each partition that has one."""

        async def fetch():
            client = AIOKafkaClient(bootstrap_servers=self.brokers)
            await client.bootstrap()
            try:
                partitions = [(index, 0, 2**20) for index in range(self._partition_count)]
                request = FetchRequest(100, 1, 2**20, 0, [(self.topics[role], partitions)])
                return await client.send(client.get_random_node(), request)
            finally:
                await client.close()

        # The codec is the lowest three bits of the batch's attributes, which end at byte 22.
        batches = [partition[-1] for partition in asyncio.run(fetch()).topics[0][1]]
        return {("none", "gzip", "snappy", "lz4", "zstd")[batch[22] & 7] for batch in batches if batch}

    def fetch_offsets(self):
        """Return the committed offset and the end offset of each input partition."""

        async def fetch():
            async with self.cluster.open_reader(self.group) as consumer:
                partitions = await list_partitions(consumer, self.topics["input"], "input")
                consumer.assign(partitions)
                end_offsets = await consumer.end_offsets(partitions)
                return {
                    partition.partition: (await consumer.committed(partition) or 0, end_offsets[partition])
                    for partition in partitions
                }

        return asyncio.run(fetch())

    def wait_until_committed(self, timeout_seconds=90):
        def is_committed():
            exit_statuses = [worker.process.poll() for worker in self.workers]
            assert None in exit_statuses, f"every worker has exited: {exit_statuses}"
            offsets = self.fetch_offsets()
            # The end offset advances past a transaction shortly after its commit.
            is_visible = all(offset < offsets[partition][1] for partition, offset in self.sent_offsets)
            return is_visible and all(committed == end for committed, end in offsets.values())

        try:
            wait_until(is_committed, timeout_seconds)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.fetch_offsets()}\n{self.workers[-1].log[-3000:]}") from None

    def wait_until_drained(self, timeout_seconds=90):
        """Return the verdicts and dead letters, once every sent offset has one and duplicates share their id."""
        self.wait_until_committed(timeout_seconds)
        verdicts = self.read_json("output")
        dead_letters = self.read_json("dead_letters")
        ids = {}
        for outcome in verdicts + dead_letters:
            # A media host may answer a repeated fetch differently, and the id covers what was skipped.
            key = (outcome.get("model"), str(outcome.get("skipped")), get_offset(outcome["source"]))
            assert ids.setdefault(key, outcome.get("id")) == outcome.get("id")
        tombstone_offsets = {
            get_offset(get_output_source(message)) for message in self.read_messages("output") if not message.value
        }
        assert {offset for *_, offset in ids} | tombstone_offsets == self.sent_offsets
        return verdicts, dead_letters

    def find_stale_posts(self):
        """Return the ids of the posts whose last output is not that of their last valid input record."""
        expected = {}
        for message in sorted(self.read_messages("input"), key=lambda message: message.timestamp):
            if post := get_post(parse_message(message, None)):
                expected[post.id] = ((message.partition, message.offset), post.deleted)
        actual = {
            message.key.decode(): (get_offset(get_output_source(message)), message.value is None)
            for message in self.read_messages("output")
        }
        return sorted(post_id for post_id in expected if actual.get(post_id) != expected[post_id])

    def call_admin(self, method_name, *arguments):
        async def call():
            admin = AIOKafkaAdminClient(bootstrap_servers=self.brokers)
            await admin.start()
            try:
                return await getattr(admin, method_name)(*arguments)
            finally:
                await admin.close()

        return asyncio.run(call())

    def delete_topic(self, role):
        self.call_admin("delete_topics", [self.topics[role]])
        wait_until(lambda: self.topics[role] not in self.call_admin("list_topics"))

    def delete_records(self, role, before_offset=-1):
        """Simulate retention. By default it deletes every record."""
        partitions = [TopicPartition(self.topics[role], index) for index in range(self._partition_count)]
        self.call_admin("delete_records", dict.fromkeys(partitions, RecordsToDelete(before_offset)))

    def close(self):
        for worker in self.workers:
            worker.kill()


def get_output_source(message):
    return json.loads(message.value)["source"] if message.value else json.loads(dict(message.headers)["deadpan-source"])


def get_offset(source):
    return source["partition"], source["offset"]
