"""The circuit breaker that bypasses a failing cache."""

import asyncio
from collections.abc import Awaitable, Callable

from tenacity import AsyncRetrying, retry_if_exception_type, wait_fixed


class ProbingCircuitBreaker:
    """Opens on the first failure, and closes when a background probe succeeds, so that no caller waits for a probe.

    `probe` is called every `probe_interval` seconds while it raises one of `errors`.
    """

    def __init__(
        self, probe: Callable[[], Awaitable[None]], errors: tuple[type[Exception], ...], probe_interval: float
    ) -> None:
        self._probe = probe
        self._errors = errors
        self._probe_interval = probe_interval
        self._recovery: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._recovery is not None and not self._recovery.done()

    def trip(self) -> None:
        """Open the breaker, unless it is open already."""
        if not self.is_open:
            self._recovery = asyncio.create_task(self._probe_until_recovered())

    def stop_probing(self) -> None:
        if self._recovery:
            self._recovery.cancel()

    async def _probe_until_recovered(self) -> None:
        await asyncio.sleep(self._probe_interval)
        async for attempt in AsyncRetrying(
            retry=retry_if_exception_type(self._errors), wait=wait_fixed(self._probe_interval)
        ):
            with attempt:
                await self._probe()
