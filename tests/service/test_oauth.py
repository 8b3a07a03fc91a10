"""SASL/OAUTHBEARER on a real broker, which validates unsigned JWTs and closes a connection when its token expires."""

import base64
import json
import threading
import time
import urllib.parse
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from tests.support.commands import run_deadpan, wait_until
from tests.support.streams import generate_posts

from deadpan.stack.kafka import Kafka
from deadpan.stack.launcher import Stack

SECRET = "correct-horse"
LIFETIME_SECONDS = 5


def create_jwt(lifetime_seconds=LIFETIME_SECONDS):
    parts = ({"alg": "none"}, {"sub": "deadpan", "exp": time.time() + lifetime_seconds})
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


class TokenEndpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        is_authorized = base64.b64decode(self.headers["Authorization"].split()[1]).decode() == f"deadpan:{SECRET}"
        is_valid = is_authorized and form == {"grant_type": ["client_credentials"], "scope": ["kafka"]}
        self.send_response(200 if is_valid else 401)
        self.end_headers()
        if is_valid:
            self.wfile.write(json.dumps({"access_token": create_jwt(), "expires_in": LIFETIME_SECONDS}).encode())


@pytest.fixture(scope="module")
def oauth_brokers():
    login_module = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule"
    jaas_config = f'{login_module} required unsecuredLoginStringClaim_sub="broker";'
    properties = {
        "sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.sasl.jaas.config": jaas_config,
        "connections.max.reauth.ms": 3_600_000,
    }
    with Stack() as stack:
        kafka = Kafka(stack.directory, listeners={"OAUTH": "SASL_PLAINTEXT"}, properties=properties)
        stack.launch(*kafka.servers)
        yield kafka.addresses


@pytest.fixture
def client_credentials():
    with HTTPServer(("127.0.0.1", 0), TokenEndpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/token"
        yield {"kafka_oauth_url": url, "kafka_oauth_client_id": "deadpan", "kafka_oauth_scope": "kafka"}
        server.shutdown()


@pytest.mark.parametrize("source", ["file", "endpoint"])
def test_worker_outlives_its_first_token(open_streams, oauth_brokers, client_credentials, tmp_path, source):
    token_file = tmp_path / "token"

    def renew_token_file():
        (tmp_path / "new").write_text(create_jwt(2 * LIFETIME_SECONDS) + "\n")
        (tmp_path / "new").replace(token_file)

    streams = open_streams(oauth_brokers["PLAINTEXT"])
    renew_token_file()
    worker = streams.start_worker(
        brokers=oauth_brokers["OAUTH"],
        allow_cleartext_password=True,
        kafka_oauth_extensions="logicalCluster=lkc-1",
        env={"DEADPAN_KAFKA_OAUTH_CLIENT_SECRET": SECRET},
        **({"kafka_oauth_token_file": token_file} if source == "file" else client_credentials),
    )
    streams.send(generate_posts(5))
    wait_until(lambda: renew_token_file() or worker.get_metric("posts_total", outcome="scored"))
    expiry_time = time.monotonic() + (2 if source == "file" else 1) * LIFETIME_SECONDS
    wait_until(lambda: renew_token_file() or time.monotonic() > expiry_time)
    token_file.write_text(create_jwt(600))
    streams.send(generate_posts(5, seed=1))
    assert len({verdict["post_id"] for verdict in streams.wait_until_drained()[0]}) == 10
    assert SECRET not in worker.log and create_jwt().partition(".")[0] not in worker.log


def test_each_oauth_failure_gives_one_line_without_the_secret(oauth_brokers, client_credentials, tmp_path):
    (tmp_path / "expired").write_text(create_jwt(-60))
    attempts = [
        ({**client_credentials, "allow_cleartext_password": True}, "HTTP status 401"),
        (client_credentials, "unencrypted"),
        ({"kafka_oauth_token_file": tmp_path / "expired", "allow_cleartext_password": True}, "--brokers"),
        ({"kafka_mechanism": "OAUTHBEARER", "allow_cleartext_password": True}, "--kafka-oauth-token-file"),
    ]
    for options, cause in attempts:
        environment = {"DEADPAN_KAFKA_OAUTH_CLIENT_SECRET": f"wrong-{SECRET}"}
        message = run_deadpan("worker", status=1, env=environment, brokers=oauth_brokers["OAUTH"], **options).stderr
        assert cause in message and message.count("\n") == 1 and SECRET not in message
