import json

from tests.support.commands import run_deadpan, wait_until
from tests.support.schema_registry import AVRO_POST, SchemaRegistry, encode_avro


def encode_post(post_id):
    return encode_avro(AVRO_POST, {"id": post_id, "text": "hello"})


def test_worker_waits_out_a_registry_outage(streams):
    with SchemaRegistry() as registry:
        prefix = registry.register_schema(AVRO_POST)
        registry.failure_status = 503
        streams.send([(b"1", prefix + encode_post("1")), (b"2", b"\x00\x00\x00\x00\x09")])
        streams.send([(b"3", encode_post("3"))], headers=[("__value_schema_id", prefix)])

        def start_waiting_worker():
            worker = streams.start_worker(schema_registry=registry.url)
            wait_until(lambda: worker.get_metric("outage", server="schema_registry"))
            assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
            return worker

        start_waiting_worker().stop()
        worker = start_waiting_worker()
        assert not streams.read_messages("output") and not streams.read_messages("dead_letters")
        registry.failure_status = None
        verdicts, dead_letters = streams.wait_until_drained()
    assert sorted(verdict["post_id"] for verdict in verdicts if verdict["status"] == "scored") == ["1", "3"]
    assert [dead_letter["error"]["code"] for dead_letter in dead_letters] == ["unknown_schema"]
    assert worker.get_metric("outage", server="schema_registry") == 0


def test_redrive_reads_the_dead_letters_of_a_worker_without_a_registry(streams):
    with SchemaRegistry() as registry:
        prefix = registry.register_schema(AVRO_POST)
        streams.send([(b"1", prefix + encode_post("1"))])
        streams.send([(b"2", encode_post("2"))], headers=[("__value_schema_id", prefix)])
        streams.start_worker()
        _, dead_letters = streams.wait_until_drained()
        assert any("--schema-registry" in dead_letter["error"]["message"] for dead_letter in dead_letters)
        result = run_deadpan("redrive", schema_registry=registry.url, **streams.options)
    assert json.loads(result.stdout) == {"rescored": 2}
    assert sorted(verdict["post_id"] for verdict in streams.read_json("output")) == ["1", "2"]
