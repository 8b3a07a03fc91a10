import redis
from tests.support.commands import run_deadpan

from deadpan.stack.redis import Redis
from deadpan.stack.server import allocate_port


def test_doctor_names_each_misconfigured_flag(open_streams, streams, redis_url):
    assert "FIX" not in run_deadpan("doctor", redis=redis_url, **streams.options).stdout
    compacted = open_streams(configs={"dead_letters": {"cleanup_policy": "compact"}})
    invalid_options = {"output": "nonesuch", "model": "nonesuch", "redis": f"redis://127.0.0.1:{allocate_port()}"}
    lines = run_deadpan("doctor", status=1, **compacted.options | invalid_options).stdout.splitlines()
    assert [line.split()[1] for line in lines if line.startswith("FIX")] == [
        "--output:",
        "--dead-letters:",
        "--model:",
        "--redis:",
    ]


def test_doctor_finds_a_redis_that_refuses_writes_or_scripts(streams, stack):
    stack.launch(server := Redis(stack.directory))
    with redis.Redis.from_url(server.url) as client:
        for command, problem in (("eval", "refuses EVAL"), ("set", "cannot be read back")):
            client.execute_command("ACL", "SETUSER", "default", f"-{command}")
            assert problem in run_deadpan("doctor", status=1, redis=server.url, **streams.options).stdout
