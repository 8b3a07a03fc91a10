import json
import signal
import subprocess

import psutil
import pytest
from tests.support.commands import DEADPAN, parse_json_lines, run_deadpan, wait_until

from deadpan.samples import DEMO_POSTS


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGKILL])
def test_stack_listens_on_loopback_and_leaves_no_process(tiny_repository, tmp_path, monkeypatch, signal_number):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    with subprocess.Popen([*DEADPAN, "stack", f"--model={tiny_repository}"], stdout=subprocess.PIPE) as stack:
        try:
            addresses = json.loads(stack.stdout.readline())
            descendants = psutil.Process(stack.pid).children(recursive=True)
            listening = {c.laddr.ip for p in descendants for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
            assert listening <= {"127.0.0.1", "::ffff:127.0.0.1"} and addresses["brokers"]
            servers = {"triton": addresses["triton"], "redis": addresses["redis"], "model": tiny_repository}
            assert parse_json_lines(run_deadpan("score", "-", stdin="hello", **servers).stdout)[0]["status"] == "scored"
        finally:
            stack.send_signal(signal_number)
        assert stack.stdout.read() == b""
    assert stack.returncode == (0 if signal_number == signal.SIGTERM else -signal_number)
    wait_until(lambda: all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in descendants), 10)


def test_demo_prints_a_verdict_for_each_sample():
    rows = run_deadpan("demo").stdout.splitlines()[-len(DEMO_POSTS) :]
    assert [row.split()[0] for row in rows] == [str(index) for index in range(len(DEMO_POSTS))]
    assert "sarcastic" in rows[0] and "literal" in rows[2]


def test_crashed_triton_is_restarted(tiny_triton):
    crashed = tiny_triton.process
    # Its own handler takes the first signal, and prints a trace.
    wait_until(lambda: crashed.send_signal(signal.SIGSEGV) or tiny_triton.process is not crashed)
    tiny_triton.wait_until_ready()
    assert (
        parse_json_lines(run_deadpan("score", "-", stdin="hello", triton=tiny_triton.address).stdout)[0]["status"]
        == "scored"
    )
