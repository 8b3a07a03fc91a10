"""Starts tritonserver so that a model version that fails to load cannot take other versions down.

Usage: triton_entrypoint.py REPOSITORY MIRROR TRITONSERVER [OPTION...]

At startup Triton unloads every version of a model if one of them fails. So it serves MIRROR, a tree of symlinks into
REPOSITORY, from which a child process removes the failed versions. This file runs on Triton's own Python.
"""

import os
import re
import shutil
import sys
import threading
import time
from pathlib import Path

TRITON_OPTIONS = (
    "--disable-auto-complete-config",
    "--model-control-mode=poll",
    # With the defaults, a replica is unready while any version loads, and exits if one fails at startup.
    "--strict-readiness=false",
    "--exit-on-error=false",
)

_SYNC_INTERVAL_SECONDS = 0.5
_RETRY_FAILED_SECONDS = 300.0
_LOADING = re.compile(r"loading: (?P<model>[\w-]+):(?P<version>\d+)")
_FINISHED = re.compile(
    r"(?P<result>successfully loaded|failed to load) '(?P<model>[\w-]+)'( version (?P<version>\d+))?"
)


class RepositoryMirror:
    """Links the repository's versions, except those that Triton's log reports as failed."""

    def __init__(self, repository: Path, mirror: Path) -> None:
        self._repository = repository
        self._mirror = mirror
        self._loading: dict[str, set[Path]] = {}
        self._loaded: set[Path] = set()
        self._failed_at: dict[Path, float] = {}

    def read_log_line(self, line: str) -> None:
        if match := _LOADING.search(line):
            self._loading.setdefault(match["model"], set()).add(Path(match["model"], match["version"]))
        elif (match := _FINISHED.search(line)) and match["version"]:
            version = Path(match["model"], match["version"])
            # A version that is being served stays up if only its reload fails.
            if version not in self._loaded:
                self._failed_at[version] = time.monotonic()
        elif match:
            versions = self._loading.pop(match["model"], set())
            if match["result"] == "successfully loaded":
                self._loaded |= versions

    def sync_links(self) -> None:
        """A failed version is linked again after a delay, since the cause may have been transient."""
        expected: set[Path] = set()
        for directory in self._repository.glob("*/[0-9]*"):
            version = directory.relative_to(self._repository)
            failed_at = self._failed_at.get(version)
            if failed_at is None or time.monotonic() - failed_at > _RETRY_FAILED_SECONDS:
                expected |= {version, version.with_name("config.pbtxt")}
        linked = {link.relative_to(self._mirror) for link in self._mirror.glob("*/*")}
        for path in expected - linked:
            (self._mirror / path.parent).mkdir(exist_ok=True)
            (self._mirror / path).symlink_to(self._repository / path)
        for path in linked - expected:
            (self._mirror / path).unlink()
        for model in {path.parent for path in linked} - {path.parent for path in expected}:
            (self._mirror / model).rmdir()

    def sync_periodically(self) -> None:
        while True:
            time.sleep(_SYNC_INTERVAL_SECONDS)
            try:
                self.sync_links()
            except OSError as error:
                print(f"Cannot update {self._mirror}: {error}", file=sys.stderr, flush=True)


def main(repository: str, mirror_directory: str, *command: str) -> None:
    if not Path(repository).is_dir():
        sys.exit(f"The model repository {repository} is not a directory")
    shutil.rmtree(mirror_directory, ignore_errors=True)
    Path(mirror_directory).mkdir()
    mirror = RepositoryMirror(Path(repository).resolve(), Path(mirror_directory))
    mirror.sync_links()
    read_end, write_end = os.pipe()
    # The parent becomes Triton, so that Triton keeps the process id, the signals and the exit status.
    if os.fork():
        os.dup2(write_end, sys.stderr.fileno())
        os.execvp(command[0], [*command, f"--model-repository={mirror_directory}", *TRITON_OPTIONS])
    os.close(write_end)
    threading.Thread(target=mirror.sync_periodically, daemon=True).start()
    with os.fdopen(read_end, errors="replace") as triton_log:
        for line in triton_log:
            sys.stderr.write(line)
            sys.stderr.flush()
            mirror.read_log_line(line)


if __name__ == "__main__":
    main(*sys.argv[1:])
