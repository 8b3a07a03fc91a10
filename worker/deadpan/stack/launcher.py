"""Starting and stopping a group of local servers."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NoReturn, Self

from deadpan.observability.console import console
from deadpan.stack import kafka, redis, triton
from deadpan.stack.server import Server


def install_servers() -> None:
    kafka.install()
    redis.install()
    if not triton.get_unsupported_reason():
        triton.install()


class Stack:
    """A context manager that kills its servers and deletes their data on exit."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._servers: list[Server] = []
        self.directory = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="deadpan-")))

    def launch(self, *servers: Server) -> None:
        """Start the servers in parallel, and block until all are ready."""
        for server in servers:
            self._servers.append(server)
            self._cleanup.callback(server.kill)
            server.start()
        for server in servers:
            server.wait_until_ready()

    def launch_all(self, repository: Path) -> dict[str, str | None]:
        """Start Kafka, Redis and Triton. Return their addresses by setting name, with None for an absent Triton."""
        self.kafka = kafka.Kafka(self.directory)
        self.redis = redis.Redis(self.directory)
        if reason := triton.get_unsupported_reason():
            console.print(f"Inference will run in process: {reason}.")
        self.triton = None if reason else triton.Triton(self.directory, repository)
        self.launch(*self.kafka.servers, self.redis, *filter(None, [self.triton]))
        return {
            "brokers": self.kafka.addresses["PLAINTEXT"],
            "triton": self.triton.address if self.triton else None,
            "redis": self.redis.url,
            "triton_metrics": self.triton.metrics_address if self.triton else None,
        }

    def monitor_servers(self) -> NoReturn:
        """Block until a server exits, then raise DeadpanError."""
        while True:
            for server in self._servers:
                if not server.is_running():
                    raise server.create_error("has stopped")
            time.sleep(0.5)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()
