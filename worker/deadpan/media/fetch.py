"""Fetching untrusted URLs, with retries, `Retry-After` and a circuit breaker per host."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import TYPE_CHECKING

from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_exponential
from yarl import URL

from deadpan.media import limits
from deadpan.media.circuit_breaker import HostCircuitBreaker
from deadpan.media.limits import MediaError
from deadpan.media.sessions import ForbiddenAddressError, SessionPool

if TYPE_CHECKING:
    import aiohttp

LARGE_ITEM_BYTES = 2**20

_RETRYABLE_STATUSES = frozenset({408, 425, 429, 500, 502, 503, 504})
_RETRY_AFTER_STATUSES = frozenset({429, 503})
_REDIRECT_STATUSES = frozenset({301, 302, 303, 307, 308})
_ATTEMPT_COUNT = 3
_MAX_RETRY_AFTER_SECONDS = 300
# A host that takes this fraction of the timeout counts as failing, whatever it responds.
_SLOW_TIMEOUT_FRACTION = 0.5
_CHUNK_BYTES = 2**18


@dataclass(frozen=True)
class _Download:
    post_id: str
    timeout: asyncio.Timeout
    reserve_memory: Callable[[], Awaitable[None]] | None

    def get_remaining_seconds(self) -> float:
        return (self.timeout.when() or 0.0) - asyncio.get_running_loop().time()

    async def wait_for_memory(self) -> None:
        """The timeout is suspended meanwhile, because the delay is not the host's."""
        if self.reserve_memory:
            remaining_seconds = self.get_remaining_seconds()
            self.timeout.reschedule(None)
            await self.reserve_memory()
            self.timeout.reschedule(asyncio.get_running_loop().time() + remaining_seconds)


class Fetcher:
    """Fetches from public addresses, and from the comma-separated `internal_hosts` at any address."""

    def __init__(self, internal_hosts: str, timeout_seconds: float) -> None:
        self._sessions = SessionPool(internal_hosts)
        self._timeout_seconds = timeout_seconds
        self._circuit_breaker = HostCircuitBreaker()

    async def fetch(
        self, address: str, post_id: str, reserve_memory: Callable[[], Awaitable[None]] | None = None
    ) -> bytes:
        """Return the body at `address`. The timeout covers all retries and redirects. Raises MediaError.

        `reserve_memory` is awaited before more than LARGE_ITEM_BYTES of a body are read.
        """
        url = _parse_url(address)
        try:
            async with asyncio.timeout(self._timeout_seconds) as timeout:
                # Each redirect target needs its own SSRF check, and has its own circuit breaker.
                for _ in range(limits.MAX_REDIRECTS + 1):
                    result = await self._fetch_from_host(url, _Download(post_id, timeout, reserve_memory))
                    if isinstance(result, bytes):
                        return result
                    url = result
        except TimeoutError:
            raise MediaError("fetch_timeout", f"not fetched in {self._timeout_seconds:g} s", retryable=True) from None
        raise MediaError("unreachable", f"over {limits.MAX_REDIRECTS} redirects")

    async def close(self) -> None:
        await self._sessions.close()

    async def _fetch_from_host(self, url: URL, download: _Download) -> bytes | URL:
        """Return the body or the redirect target, and record the host's result."""
        host = _get_host(url)
        if not self._can_wait_for(host, download) or not self._circuit_breaker.allow_request(host):
            raise MediaError("host_down", "its host has been failing, and was not tried", retryable=True)
        retrying = AsyncRetrying(
            retry=retry_if_exception(lambda error: _is_retryable(error) and self._can_wait_for(host, download)),
            stop=stop_after_attempt(_ATTEMPT_COUNT),
            wait=wait_exponential(multiplier=0.1, exp_base=4),
            reraise=True,
        )
        slow_remaining_seconds = download.get_remaining_seconds() - _SLOW_TIMEOUT_FRACTION * self._timeout_seconds

        def record_result(failed: bool) -> None:
            is_slow = download.get_remaining_seconds() < slow_remaining_seconds
            self._circuit_breaker.record_result(host, download.post_id, failed or is_slow)

        try:
            result: bytes | URL = await retrying(self._send_request, url, download)
        except MediaError as error:
            record_result(error.retryable)
            raise
        except asyncio.CancelledError:
            # An earlier host of the redirect chain may have used most of the timeout.
            if download.timeout.expired() and slow_remaining_seconds > 0:
                record_result(failed=True)
            raise
        record_result(failed=False)
        return result

    def _can_wait_for(self, host: str, download: _Download) -> bool:
        """Return whether the host's `Retry-After` leaves enough of the timeout for a request."""
        pause_seconds = self._circuit_breaker.get_remaining_pause(host)
        return not pause_seconds or pause_seconds < _SLOW_TIMEOUT_FRACTION * download.get_remaining_seconds()

    async def _send_request(self, url: URL, download: _Download) -> bytes | URL:
        import aiohttp

        while pause_seconds := self._circuit_breaker.get_remaining_pause(_get_host(url)):
            await asyncio.sleep(pause_seconds)
        try:
            async with self._sessions.get_session(url).get(url, allow_redirects=False) as response:
                if response.status in _REDIRECT_STATUSES and "Location" in response.headers:
                    return _parse_url(response.headers["Location"], base=url)
                if response.status in _RETRY_AFTER_STATUSES:
                    retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
                    self._circuit_breaker.pause(_get_host(url), min(retry_after, _MAX_RETRY_AFTER_SECONDS))
                return await _read_body(response, download)
        except (aiohttp.ClientError, OSError, ValueError) as error:
            if isinstance(getattr(error, "os_error", None), ForbiddenAddressError):
                raise MediaError("forbidden_address", "its address is not public: see --media-hosts") from None
            retryable = not isinstance(error, ValueError | aiohttp.ClientSSLError)
            raise MediaError("unreachable", f"the fetch failed ({type(error).__name__})", retryable) from None


def _get_host(url: URL) -> str:
    return f"{url.host}:{url.port}"


def _is_retryable(error: BaseException) -> bool:
    return isinstance(error, MediaError) and error.retryable


def _parse_url(address: str, base: URL | None = None) -> URL:
    try:
        url = base.join(URL(address)) if base else URL(address.strip())
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError, IndexError:
        pass
    raise MediaError("invalid_url", "not an http or https URL")


def _parse_retry_after(value: str) -> float:
    """Return the delay in seconds of an integer or an HTTP date, or 0 for any other value."""
    if value.isascii() and value.isdecimal():
        return float(value)
    try:
        date = parsedate_tz(value)
        return mktime_tz(date) - time.time() if date else 0.0
    except ValueError, OverflowError:
        return 0.0


async def _read_body(response: aiohttp.ClientResponse, download: _Download) -> bytes:
    if response.status != 200:
        raise MediaError("http_error", f"HTTP status {response.status}", response.status in _RETRYABLE_STATUSES)
    limits.check_byte_count(response.content_length or 0)
    body = bytearray()
    async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
        if len(body) <= LARGE_ITEM_BYTES < len(body) + len(chunk):
            await download.wait_for_memory()
        body += chunk
        limits.check_byte_count(len(body))
    return bytes(body)
