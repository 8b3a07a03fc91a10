"""Apache Kafka in KRaft mode, from its Maven artefact."""

import asyncio
import base64
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from aiokafka.admin import AIOKafkaAdminClient, NewTopic

from deadpan.errors import DeadpanError
from deadpan.stack.programs import find_or_install_java, find_or_install_program, install_once, run_command
from deadpan.stack.server import LOOPBACK, Server, allocate_port

VERSION = "4.4.0"

_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>local</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>
  </dependencies>
</project>
"""
# Only the C1 compiler and the serial collector, so that the broker leaves the CPU to inference.
_JAVA_OPTIONS = ("-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")


def install() -> Path:
    """Return the directory of Kafka's jars, after downloading them if needed."""

    def download(directory: Path) -> None:
        (directory / "pom.xml").write_text(_POM)
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
        run_command(
            [
                find_or_install_program("mvn", "maven"),
                "-B",
                "-q",
                "-f",
                directory / "pom.xml",
                goal,
                f"-DoutputDirectory={directory / 'libs'}",
            ],
            {"JAVA_HOME": str(find_or_install_java().parents[1])},
        )

    return install_once(f"kafka-{VERSION}", f"Apache Kafka {VERSION} with Maven", download) / "libs"


class Kafka:
    """A formatted cluster whose `servers` are not yet started. `addresses` maps a listener to its bootstrap servers."""

    def __init__(
        self,
        directory: Path,
        brokers: int = 1,
        listeners: Mapping[str, str] | None = None,
        properties: Mapping[str, object] | None = None,
        format_options: Sequence[str] = (),
    ) -> None:
        """`listeners` maps the name of each additional listener to its security protocol."""
        protocols = {"PLAINTEXT": "PLAINTEXT", **(listeners or {}), "CONTROLLER": "PLAINTEXT"}
        nodes = [{name: f"{LOOPBACK}:{allocate_port()}" for name in protocols} for _ in range(brokers)]
        self.addresses = {name: ",".join(node[name] for node in nodes) for name in protocols}
        self.servers: list[Server] = []
        java_command: list[str | Path] = [find_or_install_java(), *_JAVA_OPTIONS, "-cp", install() / "*"]
        cluster_id = base64.b64encode(uuid.uuid4().bytes, b"xy").decode().rstrip("=")
        for node_id, node in enumerate(nodes):
            settings = {
                "process.roles": "broker,controller",
                "node.id": node_id,
                "log.dirs": f"kafka-{node_id}",
                "listeners": ",".join(f"{name}://{address}" for name, address in node.items()),
                "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
                "controller.listener.names": "CONTROLLER",
                "controller.quorum.voters": ",".join(
                    f"{index}@{peer['CONTROLLER']}" for index, peer in enumerate(nodes)
                ),
                "default.replication.factor": brokers,
                "min.insync.replicas": brokers // 2 + 1,
                "offsets.topic.replication.factor": brokers,
                "offsets.topic.num.partitions": 1,
                "transaction.state.log.replication.factor": brokers,
                "transaction.state.log.num.partitions": 1,
                "transaction.state.log.min.isr": 1,
                "group.initial.rebalance.delay.ms": 0,
                "group.min.session.timeout.ms": 1_000,
                "broker.heartbeat.interval.ms": 500,
                "broker.session.timeout.ms": 4_000,
                "log.cleaner.dedupe.buffer.size": 2**24,
                "log.cleaner.backoff.ms": 1_000,
                **(properties or {}),
            }
            properties_file = directory / f"kafka-{node_id}.properties"
            properties_file.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
            format_arguments: list[str | Path] = [
                "kafka.tools.StorageTool",
                "format",
                "-t",
                cluster_id,
                "-c",
                properties_file,
                *format_options,
            ]
            run_command([*java_command, *format_arguments], cwd=directory)
            self.servers.append(
                Server(
                    f"kafka-{node_id}",
                    [*java_command, "kafka.Kafka", properties_file],
                    directory,
                    "Kafka Server started",
                )
            )


def create_topics(brokers: str, names: Sequence[str], partitions: int = 4, replicas: int = 1, **config: str) -> None:
    """Create the topics and wait until they are listed. Underscores in the keys of `config` stand for dots."""

    async def create() -> None:
        admin = AIOKafkaAdminClient(bootstrap_servers=brokers)
        await admin.start()
        try:
            settings = {name.replace("_", "."): value for name, value in config.items()}
            response = await admin.create_topics(
                [NewTopic(name, partitions, replicas, None, settings) for name in names]
            )
            if messages := [message for _, code, message in response.topic_errors if code]:
                raise DeadpanError(f"cannot create a topic: {messages[0]}")
            while not set(names) <= set(await admin.list_topics()):
                await asyncio.sleep(0.02)
        finally:
            await admin.close()

    asyncio.run(create())
