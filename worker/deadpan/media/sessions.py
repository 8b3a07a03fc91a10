"""HTTP sessions with SSRF protection."""

import socket
from typing import TYPE_CHECKING, Any

from yarl import URL

from deadpan.media.addresses import is_public

if TYPE_CHECKING:
    import aiohttp


class ForbiddenAddressError(OSError):
    """A host resolved to an address that is not public."""


class SessionPool:
    """Connects to public addresses, and to the comma-separated `internal_hosts` at any address."""

    def __init__(self, internal_hosts: str) -> None:
        self._internal_hosts = {host.strip().lower().strip("[]") for host in internal_hosts.split(",")} - {""}
        self._sessions: dict[bool, aiohttp.ClientSession] = {}

    def get_session(self, url: URL) -> aiohttp.ClientSession:
        # Imported lazily, because it slows the start of scoring text.
        import aiohttp

        is_internal = url.host in self._internal_hosts or f"{url.host}:{url.port}" in self._internal_hosts
        if is_internal not in self._sessions:
            # Callers bound the concurrency. With a pool limit, healthy hosts would queue behind hanging ones.
            connector = aiohttp.TCPConnector(limit=0, socket_factory=None if is_internal else _create_public_socket)
            self._sessions[is_internal] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "deadpan", "Accept-Encoding": "identity"},
                timeout=aiohttp.ClientTimeout(),
            )
        return self._sessions[is_internal]

    async def close(self) -> None:
        for session in self._sessions.values():
            await session.close()


def _create_public_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """aiohttp calls this with the resolved address, so DNS rebinding can't bypass the check."""
    family, socket_type, protocol, _, address = address_info
    if not is_public(address[0]):
        raise ForbiddenAddressError
    return socket.socket(family, socket_type, protocol)
