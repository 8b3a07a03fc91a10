"""Running deadpan as its users do."""

import json
import os
import subprocess
import sys
import time

DEADPAN = [sys.executable, "-m", "deadpan"]


def format_flags(**options):
    named = {name.replace("_", "-"): value for name, value in options.items() if value is not None}
    return [f"--{name}" if value is True else f"--{name}={value}" for name, value in named.items()]


def run_deadpan(*arguments, status=0, stdin=None, env=None, **options):
    result = subprocess.run(
        [*DEADPAN, *map(str, arguments), *format_flags(**options)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=600,
        env={**os.environ, **(env or {})},
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def wait_until(condition, timeout_seconds=60):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out waiting for the condition"
        time.sleep(0.1)
    return result
