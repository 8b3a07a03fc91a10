import asyncio

import pytest

from deadpan.inference.priority import PrioritizedInference, Priority, use_priority


class CountingBackend:
    max_concurrent_requests = 4
    active_count = 0

    async def run(self, graph, inputs):
        """Return how many calls were running when this one started."""
        self.active_count += 1
        active_count = self.active_count
        await asyncio.sleep(0)
        self.active_count -= 1
        return active_count


async def run_calls(inference, priority, count):
    with use_priority(priority):
        return await asyncio.gather(*(inference.run(None, []) for _ in range(count)))


@pytest.mark.parametrize(
    ("earlier", "later", "expected"),
    [
        (Priority.FOREGROUND, Priority.BACKGROUND, 1),
        (Priority.FOREGROUND, Priority.FOREGROUND, 4),
        (Priority.FOREGROUND, None, 4),
        (None, Priority.BACKGROUND, 4),
    ],
)
async def test_background_calls_are_serialised_only_after_a_foreground_call(earlier, later, expected):
    inference = PrioritizedInference(CountingBackend())
    await run_calls(inference, earlier, 1)
    assert max(await run_calls(inference, later, 4)) == expected
