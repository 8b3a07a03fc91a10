"""A server subprocess that cannot outlive its parent."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from deadpan.errors import DeadpanError

LOOPBACK = "127.0.0.1"

# When the parent exits for any reason, the stdin pipe closes and the subshell kills the process group.
_WATCHDOG_SCRIPT = 'exec 3<&0; (cat <&3 >/dev/null; kill -s KILL 0) & exec "$@" 3<&- </dev/null'
_START_TIMEOUT_SECONDS = 600.0
_allocated_ports: set[int] = set()


def allocate_port() -> int:
    """Return a free loopback port that this process has not been given before."""
    while True:
        with socket.create_server((LOOPBACK, 0)) as listener:
            port: int = listener.getsockname()[1]
        if port not in _allocated_ports:
            _allocated_ports.add(port)
            return port


class Server:
    """Runs `command` in `directory`, and logs to a file there. It is ready once it has logged `ready_message`."""

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        directory: Path,
        ready_message: str,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.log_path = directory / f"{name}.log"
        self.process: subprocess.Popen[bytes] | None = None
        self._command = command
        self._ready_message = ready_message
        self._environment = {**os.environ, **(environment or {})}

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def start(self) -> None:
        with self.log_path.open("wb") as log_file:
            self.process = subprocess.Popen(
                ["sh", "-c", _WATCHDOG_SCRIPT, self.name, *self._command],
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=log_file,
                cwd=self.log_path.parent,
                env=self._environment,
                start_new_session=True,
            )

    def wait_until_ready(self) -> None:
        """Raise DeadpanError if the server exits or times out first."""
        deadline = time.monotonic() + _START_TIMEOUT_SECONDS
        while self.is_running() and time.monotonic() < deadline:
            if self._ready_message in self.log_path.read_text(errors="replace"):
                return
            time.sleep(0.05)
        raise self.create_error("did not start")

    def create_error(self, problem: str) -> DeadpanError:
        """Return an error with the end of the server's log."""
        # Triton pads its tables to the width of their longest cell.
        log_text = re.sub(r"([ -])\1{3,}", r"\1", self.log_path.read_text(errors="replace"))
        return DeadpanError(f"{self.name} {problem}. Its log ends:\n{log_text[-5000:]}")

    def kill(self) -> None:
        """Send SIGKILL to the process group. The data is temporary, so no graceful shutdown is needed."""
        if self.process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()
            self.process = None
