"""A local Redis, configured as a cache: bounded memory, LRU eviction and no persistence."""

from collections.abc import Sequence
from pathlib import Path

from deadpan.stack.programs import find_or_install_program
from deadpan.stack.server import LOOPBACK, Server, allocate_port


def install() -> Path:
    return find_or_install_program("redis-server", "redis-server")


class Redis(Server):
    """A Redis server at `url`. `options` are appended to its command line."""

    def __init__(self, directory: Path, options: Sequence[str | Path] = ()) -> None:
        port = allocate_port()
        self.url = f"redis://{LOOPBACK}:{port}/0"
        cache_options = ["--maxmemory", "512mb", "--maxmemory-policy", "allkeys-lru", "--save", ""]
        command = [install(), "--bind", LOOPBACK, "--port", str(port), *cache_options, *options]
        super().__init__(f"redis-{port}", command, directory, "Ready to accept connections")
