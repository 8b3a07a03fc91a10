"""Files and Kafka records written by deadpan 0.1.0 still load, with the same scores, model label and verdict ids."""

import asyncio
import json
import tarfile
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from tests.support.audio import encode_audio, load_speech
from tests.support.commands import parse_json_lines, run_deadpan
from tests.support.media import create_inline_media, draw_scene
from tests.support.streams import Streams

from deadpan import Scorer
from deadpan.stack.kafka import Kafka, create_topics
from deadpan.stack.launcher import Stack

FIXTURES = Path(__file__).parent / "release_0_1_0"
MODEL_LABEL = "released@0cb018"
# A Kafka verdict's id depends on the name of its input topic.
INPUT_TOPIC = "released-posts"
FP32 = {"device": "cpu", "precision": "fp32"}
# Embeddings are stored as float16, and processors round matrix products differently.
TOLERANCE = 2e-3
# Timestamps and prose are not part of the contract.
UNSTABLE_KEYS = {"scored_at", "summary", "message", "reason"}


def assert_contains(actual, expected, path="$"):
    """Every value in `expected` is in `actual`, which may have additional keys."""
    if isinstance(expected, dict):
        for key in expected.keys() - UNSTABLE_KEYS:
            assert_contains(actual[key], expected[key], f"{path}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), path
        for index, (actual_item, expected_item) in enumerate(zip(actual, expected, strict=True)):
            assert_contains(actual_item, expected_item, f"{path}[{index}]")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, abs=TOLERANCE), path
    else:
        assert actual == expected, path


def read_fixture(name):
    return parse_json_lines((FIXTURES / name).read_text())


def assert_scores_match_release(**settings):
    with Scorer(**settings) as scorer:
        assert scorer.model == MODEL_LABEL
        assert_contains(list(scorer.score_file("posts.jsonl")), read_fixture("outcomes.jsonl"))


@pytest.fixture(autouse=True)
def fixture_directory(monkeypatch):
    """`model.json` names its encoders, and a verdict its source file, relative to this directory."""
    monkeypatch.chdir(FIXTURES)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    directory = tmp_path_factory.mktemp("released")
    with tarfile.open(FIXTURES / "repository.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return directory / "repository"


@pytest.fixture(scope="module")
def module_stack():
    with Stack() as stack:
        yield stack


@pytest.fixture(scope="module")
def triton(module_stack, start_triton, repository):
    return start_triton(module_stack, repository).address


@pytest.fixture(scope="module")
def brokers(module_stack):
    """A broker of its own, since INPUT_TOPIC must start at offset 0."""
    kafka = Kafka(module_stack.directory)
    module_stack.launch(*kafka.servers)
    address = kafka.addresses["PLAINTEXT"]
    create_topics(address, [INPUT_TOPIC], partitions=1)
    records = [{"key": post["id"], "value": post, "headers": {}} for post in read_fixture("posts.jsonl")]
    produce_records(address, INPUT_TOPIC, records)
    return address


@pytest.fixture
def streams(brokers, triton, tmp_path):
    streams = Streams(brokers, tmp_path, partitions=1, triton=triton, input=INPUT_TOPIC)
    streams.topics["input"] = INPUT_TOPIC
    yield streams
    streams.close()


def produce_records(brokers, topic, records):
    async def produce():
        async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
            for record in records:
                value = record["value"] and json.dumps(record["value"]).encode()
                headers = [(name, json.dumps(header).encode()) for name, header in record["headers"].items()]
                await producer.send_and_wait(topic, value, record["key"].encode(), headers=headers)

    asyncio.run(produce())


def consume_records(streams, role):
    records = [
        {
            "key": message.key.decode(),
            "value": message.value and json.loads(message.value),
            "headers": {name: json.loads(header) for name, header in message.headers},
        }
        for message in streams.read_messages(role)
    ]
    return sorted(records, key=lambda record: record["key"])


def test_trained_model_scores_in_process():
    assert_scores_match_release(model="model", **FP32)


def test_exported_repository_scores_in_process(repository):
    assert_scores_match_release(model=repository)


def test_exported_repository_scores_on_triton(triton):
    assert_scores_match_release(triton=triton, model=MODEL_LABEL)


def test_evaluation_json_keeps_its_keys_and_values(triton):
    evaluation = json.loads(run_deadpan("evaluate", "labelled.jsonl", json=True, triton=triton).stdout)
    assert_contains(evaluation, json.loads((FIXTURES / "evaluation.json").read_text()))


def test_worker_writes_the_same_records(streams):
    streams.sent_offsets = {(0, offset) for offset in range(len(read_fixture("posts.jsonl")))}
    streams.start_worker()
    streams.wait_until_drained()
    for role in ("output", "dead_letters"):
        assert_contains(consume_records(streams, role), read_fixture(f"kafka/{role}.jsonl"))


def test_replay_compares_with_stored_verdicts(streams, triton):
    produce_records(streams.brokers, streams.topics["output"], read_fixture("kafka/output.jsonl"))
    options = {"brokers": streams.brokers, "input": INPUT_TOPIC, "against_topic": streams.topics["output"]}
    comparison = json.loads(run_deadpan("replay", json=True, triton=triton, **options).stdout)["comparison"]
    assert comparison["other_models"] == [MODEL_LABEL]
    assert (comparison["paired"], comparison["unpaired"], comparison["disagreeing"]) == (11, 0, 0)


def test_redrive_rescores_a_stored_dead_letter(streams, tmp_path):
    for role in ("output", "dead_letters"):
        produce_records(streams.brokers, streams.topics[role], read_fixture(f"kafka/{role}.jsonl"))
    mapping = tmp_path / "mapping.toml"
    mapping.write_text('text = "to_string(text)"')
    assert json.loads(run_deadpan("redrive", mapping=mapping, **streams.options).stdout) == {"rescored": 1}
    verdict = streams.read_json("output")[-1]
    (dead_letter,) = read_fixture("kafka/dead_letters.jsonl")
    assert verdict["post_id"] == dead_letter["key"]
    assert_contains(verdict["source"], dead_letter["value"]["source"])


def test_released_repository_lists_speech_in_skipped(repository):
    video = create_inline_media(encode_audio(load_speech("sincere"), "mp4", "aac", draw_scene(1)))
    with Scorer(repository) as scorer:
        verdict = scorer.score({"text": "hello", "media": [video]})
    assert "image" in verdict["used"] and "speech" not in verdict["used"]
    assert [(part["part"], part["code"]) for part in verdict["skipped"]] == [("media[0].audio", "no_speech_model")]
