"""Real servers that require TLS and credentials."""

from types import SimpleNamespace

import pytest
import trustme
from cryptography.hazmat.primitives import serialization as pem
from tests.support.commands import run_deadpan
from tests.support.streams import generate_posts

from deadpan import DeadpanError, Scorer
from deadpan.stack.kafka import Kafka
from deadpan.stack.launcher import Stack
from deadpan.stack.redis import Redis
from deadpan.stack.server import allocate_port

PASSWORD = "correct-horse"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    directory = tmp_path_factory.mktemp("keys")
    authority = trustme.CA()
    authority.cert_pem.write_to_path(directory / "ca")
    trustme.CA().cert_pem.write_to_path(directory / "untrusted_ca")
    certificate = authority.issue_cert("127.0.0.1", "localhost", key_type=trustme.KeyType.RSA)
    certificate.cert_chain_pems[0].write_to_path(directory / "cert")
    # Java reads only PKCS #8.
    key = pem.load_pem_private_key(certificate.private_key_pem.bytes(), None)
    (directory / "key").write_bytes(key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()))
    (directory / "keystore").write_bytes((directory / "key").read_bytes() + (directory / "cert").read_bytes())
    (directory / "password").write_text(PASSWORD + "\r\n")
    return SimpleNamespace(**{file.name: file for file in directory.iterdir()})


@pytest.fixture(scope="module")
def secure_brokers(keys):
    login = "org.apache.kafka.common.security"
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": keys.keystore,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys.ca,
        "listener.name.mutual.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        "listener.name.sasl.plain.sasl.jaas.config": f'{login}.plain.PlainLoginModule required user_ana="{PASSWORD}";',
        "listener.name.sasl.scram-sha-512.sasl.jaas.config": f"{login}.scram.ScramLoginModule required;",
    }
    with Stack() as stack:
        listeners = {"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL"}
        scram = ["--add-scram", f"SCRAM-SHA-512=[name=ana,password={PASSWORD}]"]
        kafka = Kafka(stack.directory, listeners=listeners, properties=properties, format_options=scram)
        stack.launch(*kafka.servers)
        yield kafka.addresses


@pytest.mark.parametrize("method", ["TLS", "MUTUAL", "PLAIN", "SCRAM-SHA-512"])
def test_worker_authenticates_to_kafka(open_streams, secure_brokers, keys, method):
    streams = open_streams(secure_brokers["PLAINTEXT"])
    options = {"TLS": {}, "MUTUAL": {"kafka_cert": keys.cert, "kafka_key": keys.key}}.get(
        method, {"kafka_username": "ana", "kafka_mechanism": method}
    )
    streams.send(generate_posts(5))
    environment = {"DEADPAN_KAFKA_PASSWORD_FILE": str(keys.password)}
    worker = streams.start_worker(
        brokers=secure_brokers.get(method, secure_brokers["SASL"]), kafka_ca=keys.ca, env=environment, **options
    )
    assert len(streams.wait_until_drained()[0]) == 5 and PASSWORD not in worker.log


def test_kafka_connection_errors_omit_the_password(secure_brokers, keys):
    attempts = [
        ({"brokers": secure_brokers["TLS"], "kafka_ca": keys.untrusted_ca}, "--brokers"),
        ({"brokers": secure_brokers["MUTUAL"], "kafka_ca": keys.ca}, "--brokers"),
        ({"brokers": secure_brokers["SASL"], "kafka_ca": keys.ca, "kafka_username": "bob"}, "--brokers"),
        ({"brokers": secure_brokers["PLAINTEXT"], "kafka_username": "ana"}, "unencrypted"),
    ]
    for options, cause in attempts:
        message = run_deadpan("worker", status=1, env={"DEADPAN_KAFKA_PASSWORD": PASSWORD}, **options).stderr
        assert cause in message and message.count("\n") == 1 and PASSWORD not in message


def test_triton_accepts_mutual_tls_with_a_token(stack, start_triton, tiny_repository, keys, monkeypatch):
    tls = [f"--grpc-server-cert={keys.cert}", f"--grpc-server-key={keys.key}", f"--grpc-root-cert={keys.ca}"]
    restriction = f"--grpc-restricted-protocol=inference,model-repository:token={PASSWORD}"
    address = start_triton(stack, tiny_repository, ["--grpc-use-ssl-mutual=true", *tls, restriction]).address
    mutual = {"triton": address, "triton_ca": keys.ca, "triton_cert": keys.cert, "triton_key": keys.key}
    with pytest.raises(DeadpanError, match="`triton=`"):
        Scorer(**mutual)
    monkeypatch.setenv("DEADPAN_TRITON_TOKEN", PASSWORD)
    with Scorer(**mutual) as scorer:
        assert scorer.score("hello")["status"] == "scored"
    with pytest.raises(DeadpanError, match="unencrypted"):
        Scorer(triton=address)


def test_redis_accepts_tls_with_a_password(stack, tiny_repository, keys, monkeypatch):
    port = str(allocate_port())
    tls = ["--tls-port", port, "--tls-cert-file", keys.cert, "--tls-key-file", keys.key, "--tls-auth-clients", "no"]
    stack.launch(server := Redis(stack.directory, [*tls, "--requirepass", PASSWORD]))
    for url, ca, cause in [
        (f"rediss://:wrong-{PASSWORD}@localhost:{port}", keys.ca, "`redis=`"),
        (f"rediss://:{PASSWORD}@localhost:{port}", keys.untrusted_ca, "`redis=`"),
        (server.url.replace("//", f"//:{PASSWORD}@"), None, "unencrypted"),
    ]:
        with pytest.raises(DeadpanError, match=cause) as error_info:
            Scorer(tiny_repository, redis=url, redis_ca=ca)
        assert PASSWORD not in str(error_info.value)
    monkeypatch.setenv("DEADPAN_REDIS_PASSWORD_FILE", str(keys.password))
    with Scorer(tiny_repository, redis=f"rediss://localhost:{port}", redis_ca=keys.ca) as scorer:
        assert scorer.score("hello")["status"] == "scored"
