"""Faults of one Triton replica, and slow calls, on real servers."""

import asyncio
import os
import signal

import numpy as np
import pytest

from deadpan.errors import InferenceError, InferenceTimeoutError
from deadpan.inference import triton
from deadpan.schemas.manifest import Graph
from deadpan.settings import SecuritySettings, TritonSettings
from deadpan.stack.launcher import Stack

GRAPH = Graph(name="sleep", version=1, inputs=("seconds",), outputs=("replica",), max_batch=0)
CONFIG = """
name: "sleep" backend: "python"
input {name: "seconds" data_type: TYPE_FP32 dims: [1]}
output {name: "replica" data_type: TYPE_FP32 dims: [1]}
instance_group {kind: KIND_CPU count: 1}
"""
MODEL = """
import pathlib, time
import numpy as np
import triton_python_backend_utils as triton

class TritonPythonModel:
    def execute(self, requests):
        seconds = triton.get_input_tensor_by_name(requests[0], "seconds").as_numpy()[0]
        if seconds < 0 or pathlib.Path({fault_file!r}).exists():
            return [triton.InferenceResponse([], triton.TritonError("CUDA out of memory"))]
        time.sleep(float(seconds) if {index} == 0 else 0)
        return [triton.InferenceResponse([triton.Tensor("replica", np.full(1, {index}, np.float32))])]
"""


@pytest.fixture(scope="module")
def replicas(start_triton):
    """Two servers. Only the first one sleeps."""
    with Stack() as stack:
        servers = []
        for index in range(2):
            repository = stack.directory / f"repository-{index}"
            fault_file = stack.directory / f"fault-{index}"
            (repository / "sleep" / "1").mkdir(parents=True)
            (repository / "sleep" / "config.pbtxt").write_text(CONFIG)
            (repository / "sleep" / "1" / "model.py").write_text(MODEL.format(fault_file=str(fault_file), index=index))
            servers.append(start_triton(stack, repository))
            servers[-1].fault_file = fault_file
        yield servers


async def connect(servers, **settings):
    address = "ipv4:" + ",".join(server.address for server in servers)
    inference = triton.TritonInference(TritonSettings(triton=address, **settings), SecuritySettings())
    async with asyncio.timeout(60):
        while len(await collect_replicas(inference, 4)) < len(servers):
            await asyncio.sleep(0.05)
    return inference


async def run_sleep(inference, seconds=0):
    (replica,) = await inference.run(GRAPH, [np.full(1, seconds, np.float32)])
    return int(replica[0])


async def collect_replicas(inference, call_count):
    return set(await asyncio.gather(*(run_sleep(inference) for _ in range(call_count))))


async def test_internal_error_of_one_replica_fails_no_call(replicas):
    inference = await connect(replicas)
    replicas[0].fault_file.touch()
    assert await collect_replicas(inference, 300) == {1}
    replicas[0].fault_file.unlink()
    with pytest.raises(InferenceError):
        await run_sleep(inference, -1)
    await inference.close()


async def test_slow_call_on_a_healthy_replica_keeps_its_connection(replicas, monkeypatch):
    monkeypatch.setattr(triton, "KEEPALIVE_SECONDS", 1)
    inference = await connect(replicas[:1], triton_timeout=10)

    async def queue_more_calls():
        """Each request allows the client two more pings."""
        calls = []
        for _ in range(4):
            await asyncio.sleep(1.5)
            calls.append(asyncio.create_task(run_sleep(inference)))
        return await asyncio.gather(*calls)

    # After a lost connection, the retries of the slow call would exceed the timeout.
    assert await asyncio.gather(run_sleep(inference, 7), queue_more_calls()) == [0, [0] * 4]
    await inference.close()


async def test_waiting_for_a_call_slot_does_not_count_against_the_timeout(replicas, monkeypatch):
    monkeypatch.setattr(triton, "MAX_CALLS_PER_GRAPH", 1)
    inference = await connect(replicas[:1], triton_timeout=1.5)
    assert await asyncio.gather(*(run_sleep(inference, 0.2) for _ in range(10))) == [0] * 10
    with pytest.raises(InferenceTimeoutError):
        await run_sleep(inference, 2)
    await inference.close()


async def test_hung_replica_fails_no_call(replicas, monkeypatch):
    monkeypatch.setattr(triton, "KEEPALIVE_SECONDS", 2)
    inference = await connect(replicas, triton_timeout=30)
    os.kill(replicas[1].process.pid, signal.SIGSTOP)
    try:
        assert await collect_replicas(inference, 100) == {0}
    finally:
        os.kill(replicas[1].process.pid, signal.SIGCONT)
    await inference.close()


async def test_replica_that_hangs_during_a_slow_call_fails_no_call(replicas, monkeypatch):
    monkeypatch.setattr(triton, "KEEPALIVE_SECONDS", 1)
    inference = await connect(replicas, triton_timeout=30)
    calls = asyncio.gather(run_sleep(inference, 25), run_sleep(inference, 25))
    await asyncio.sleep(4)
    replicas[0].process.send_signal(signal.SIGSTOP)
    assert await calls == [1, 1]
    await inference.close()
