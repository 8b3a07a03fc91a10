"""`deadpan serve` as a subprocess, on loopback."""

import json
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.client import HTTPResponse

import httpx
import jsonschema
import pytest
from prometheus_client.parser import text_string_to_metric_families
from tests.support.commands import DEADPAN, format_flags, run_deadpan, wait_until
from tests.support.media import create_image_bytes, create_inline_media
from tests.support.poison import POISON

from deadpan.stack.launcher import Stack
from deadpan.stack.server import LOOPBACK, Server, allocate_port

TOKEN = "test-token"
SECRET_TEXT = "a private remark"


class ApiServer(Server):
    def __init__(self, stack, environment=None, **options):
        self.port = allocate_port()
        command = [*DEADPAN, "serve", *format_flags(port=self.port, **options)]
        super().__init__(f"api-{self.port}", command, stack.directory, "Serving", environment)
        self.client = httpx.Client(base_url=f"http://{LOOPBACK}:{self.port}", timeout=120, trust_env=False)
        stack.launch(self)

    def score(self, body, **options):
        return self.client.post("/v1/score", content=body if isinstance(body, bytes) else json.dumps(body), **options)

    def get_metric(self, name, **labels):
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(sample.value for sample in samples if (sample.name, sample.labels) == (f"deadpan_{name}", labels))

    def send_headers(self, content_length):
        """Return a connection whose request has no body yet."""
        connection = socket.create_connection((LOOPBACK, self.port), timeout=60)
        connection.sendall(f"POST /v1/score HTTP/1.1\r\nHost: a\r\nContent-Length: {content_length}\r\n\r\n".encode())
        return connection


def read_json(connection):
    response = HTTPResponse(connection)
    response.begin()
    return json.load(response)


def summarize(response):
    return response.status_code, response.json().get("error", {}).get("code")


@pytest.fixture(scope="module")
def api(tiny_triton, redis_url):
    with Stack() as stack:
        yield ApiServer(stack, triton=tiny_triton.address, redis=redis_url, max_body_bytes=200_000)


def test_post_gets_the_verdict_of_the_python_api(api, tiny_scorer):
    post = {"id": "a", "text": "Love it 🙃", "context": ["the bus is late"], "meta": {"room": 1}}
    verdict = api.score(post).raise_for_status().json()
    expected = tiny_scorer.score(post)
    assert verdict["sarcasm"]["probability"] == pytest.approx(expected["sarcasm"]["probability"], abs=2e-3)
    assert all(verdict[field] == expected[field] for field in ("post_id", "used", "model", "meta"))


def test_list_gets_one_outcome_per_post_that_matches_the_openapi_document(api):
    posts = [
        {"text": "cut \ud83d"},
        {"id": [1]},
        {"text": POISON},
        7,
        {"id": "x", "deleted": True},
        {"text": "a" * 9_000},
    ]
    outcomes = api.score(posts).raise_for_status().json()
    kinds = [outcome.get("status") or outcome["error"]["code"] for outcome in outcomes]
    assert kinds == ["scored", "invalid_post", "inference_failed", "invalid_post", "deleted", "scored"]
    assert api.score([]).json() == []
    document = api.client.get("/openapi.json").json()
    operation = document["paths"]["/v1/score"]["post"]
    for description, valid in ((operation["responses"]["200"], outcomes), (operation["requestBody"], posts[:1])):
        schema = {**description["content"]["application/json"]["schema"], "components": document["components"]}
        jsonschema.validate(valid, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate([7], schema)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"", (400, "invalid_json")),
        (f'{{"text": "{SECRET_TEXT}'.encode(), (400, "invalid_json")),
        (b"\xff", (400, "invalid_json")),
        (SECRET_TEXT, (422, "invalid_post")),
        ({"body": SECRET_TEXT}, (422, "invalid_post")),
        ({"text": "a" * 50_001}, (413, "too_large")),
        ([{"text": "a"}] * 1_001, (413, "too_large")),
        ({"text": f"{SECRET_TEXT} {POISON}"}, (500, "inference_failed")),
    ],
    ids=range(8),
)
def test_bad_request_gets_an_error_without_its_content(api, body, expected):
    response = api.score(body)
    assert summarize(response) == expected
    assert SECRET_TEXT not in response.text + api.log_path.read_text() + api.client.get("/metrics").text


def test_wrong_route_or_browser_request_is_refused(api):
    assert summarize(api.client.get("/v1/score")) == (405, "no_such_route")
    assert summarize(api.client.get("/docs")) == (404, "no_such_route")
    assert summarize(api.score({"text": "a"}, headers={"Origin": "https://a.example"})) == (403, "forbidden_origin")


def test_oversized_body_is_refused_before_it_is_read(api):
    with api.send_headers(200_001) as connection:
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert summarize(api.client.post("/v1/score", content=iter([b" " * 100_001] * 2))) == (413, "too_large")


def test_concurrent_requests_share_batches_and_get_their_own_verdicts(api):
    batch_count = api.get_metric("batch_size_count")
    with ExitStack() as stack:
        bodies = [json.dumps({"id": index, "text": POISON if index == 7 else f"post {index}"}) for index in range(64)]
        connections = [stack.enter_context(api.send_headers(len(body))) for body in bodies]
        api.process.send_signal(signal.SIGSTOP)
        for connection, body in zip(connections, bodies, strict=True):
            connection.sendall(body.encode())
        api.process.send_signal(signal.SIGCONT)
        outcomes = [read_json(connection) for connection in connections]
    assert [outcome.get("post_id") for outcome in outcomes] == [
        None if index == 7 else str(index) for index in range(64)
    ]
    assert api.get_metric("batch_size_count") - batch_count <= 16
    assert api.get_metric("http_requests_total", status="200") >= 63


def test_token_protects_scoring_but_not_the_probes(stack, tiny_triton):
    api = ApiServer(stack, {"DEADPAN_API_TOKEN": TOKEN}, triton=tiny_triton.address)
    for authorization in ("", TOKEN, "Bearer wrong", f"Basic {TOKEN}", "Bearer é".encode()):
        assert summarize(api.score({"text": "a"}, headers={"Authorization": authorization})) == (401, "unauthorized")
    assert api.score({"text": "a"}, headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200
    assert [api.client.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
    assert api.client.get("/openapi.json").json()["paths"]["/v1/score"]["post"]["security"]


def test_request_limit_slow_body_and_graceful_shutdown(stack, tiny_triton):
    api = ApiServer(stack, triton=tiny_triton.address, max_requests=1, request_timeout=4)
    with api.send_headers(13) as stalled:
        refusal = wait_until(lambda: (response := api.score(b"{")).status_code == 429 and response)
        assert refusal.headers["Retry-After"] == "1"
        assert stalled.recv(12) == b"HTTP/1.1 408"
    with api.send_headers(13) as in_flight:
        wait_until(lambda: api.score(b"{").status_code == 429)
        api.process.terminate()
        in_flight.sendall(b'{"text": "a"}')
        assert in_flight.recv(12) == b"HTTP/1.1 200"
    assert api.process.wait(60) == 0


def test_outage_gives_503_until_triton_returns(stack, start_triton, tiny_repository):
    triton = start_triton(stack, tiny_repository)
    api = ApiServer(stack, triton=triton.address, request_timeout=2)
    triton.process.send_signal(signal.SIGSTOP)
    assert summarize(api.score({"text": "hung"})) == (503, "unavailable")
    triton.kill()
    response = api.score({"text": "down"})
    assert summarize(response) == (503, "unavailable") and triton.address not in response.text
    wait_until(lambda: api.client.get("/readyz").status_code == 503)
    assert api.client.get("/healthz").status_code == 200 and api.get_metric("outage", server="inference") == 1
    stack.launch(triton)
    wait_until(lambda: api.client.get("/readyz").status_code == 200)
    assert api.score({"text": "back"}).status_code == 200


def test_in_process_server_reads_no_path_and_a_hanging_url_delays_no_other_request(stack):
    (stack.directory / "a.png").write_bytes(create_image_bytes())
    api = ApiServer(stack, media_hosts=LOOPBACK, media_timeout=300, request_timeout=300)
    media = [{"path": "a.png"}, {"path": str(stack.directory / "a.png")}]
    verdict = api.score({"text": "look", "media": media}).json()
    assert verdict["used"] == ["text"] and [part["code"] for part in verdict["skipped"]] == ["path_not_allowed"] * 2
    with ThreadPoolExecutor(8) as executor, socket.create_server((LOOPBACK, 0)) as silent_host:
        hanging_post = {"text": "wait", "media": [{"url": f"http://{LOOPBACK}:{silent_host.getsockname()[1]}/"}] * 4}
        hanging = [executor.submit(api.score, hanging_post) for _ in range(8)]
        connections = [silent_host.accept()[0] for _ in range(32)]
        assert api.score({"text": "fine"}).json()["used"] == ["text"]
        assert api.score({"media": [create_inline_media(create_image_bytes())]}).json()["used"] == ["image"]
        assert not any(future.done() for future in hanging)
        for connection in connections:
            connection.close()


def test_unprotected_host_and_busy_port_are_refused():
    # The first refusal comes before the socket is bound.
    assert "set DEADPAN_API_TOKEN, or --allow-unauthenticated" in run_deadpan("serve", host="0.0.0.0", status=1).stderr
    with socket.create_server((LOOPBACK, 0)) as listener:
        assert "--port: can't listen" in run_deadpan("serve", port=listener.getsockname()[1], status=1).stderr
