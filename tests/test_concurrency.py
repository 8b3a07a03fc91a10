import asyncio
import itertools
import threading

import pytest

from deadpan.concurrency import Prefetcher, collect_results, gather_or_cancel


async def test_first_exception_cancels_the_other_tasks():
    async def fail():
        raise ValueError

    pending = asyncio.create_task(asyncio.Event().wait())
    with pytest.raises(ValueError):
        await gather_or_cancel([fail(), pending])
    await asyncio.wait([pending], timeout=10)
    assert pending.cancelled()


def test_prefetcher_raises_an_error_after_the_items_before_it():
    def generate_items():
        yield from range(3)
        raise ValueError

    batches = Prefetcher(generate_items(), 1, threading.Event()).iterate_batches(max_size=2, linger_seconds=10)
    assert [next(batches), next(batches)] == [[0, 1], [2]]
    with pytest.raises(ValueError):
        next(batches)


@pytest.mark.parametrize("may_block", [False, True])
async def test_other_tasks_run_while_results_are_collected(may_block):
    other_task = asyncio.create_task(asyncio.sleep(0))
    results = itertools.takewhile(lambda _: not other_task.done(), itertools.count())
    collected = await collect_results(results, may_block)
    assert collected == list(range(len(collected))) and other_task.done()
