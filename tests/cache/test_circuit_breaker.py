import asyncio

from deadpan.cache.circuit_breaker import ProbingCircuitBreaker


async def test_breaker_stays_open_until_a_probe_succeeds():
    states_during_probes = []
    recovered = asyncio.Event()

    async def probe():
        states_during_probes.append(breaker.is_open)
        if len(states_during_probes) < 3:
            raise OSError
        recovered.set()

    breaker = ProbingCircuitBreaker(probe, (OSError,), probe_interval=0.001)
    assert not breaker.is_open
    breaker.trip()
    breaker.trip()
    await asyncio.wait_for(recovered.wait(), 10)
    await asyncio.sleep(0.05)
    assert states_during_probes == [True] * 3 and not breaker.is_open


async def test_stopped_breaker_sends_no_probe():
    probed = asyncio.Event()

    async def probe():
        probed.set()

    breaker = ProbingCircuitBreaker(probe, (OSError,), probe_interval=0.001)
    breaker.trip()
    breaker.stop_probing()
    await asyncio.sleep(0.05)
    assert not probed.is_set()
