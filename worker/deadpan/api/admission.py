"""Admission control: authentication, and the limits on requests in flight and on body size."""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import Request
from starlette.requests import ClientDisconnect

from deadpan.api.errors import RequestError
from deadpan.settings import ApiSettings


class AdmissionControl:
    """Refuses a request before reading its body where it can. A `token` of None disables authentication."""

    def __init__(self, settings: ApiSettings, token: str | None) -> None:
        self._settings = settings
        self._token = token
        self._in_flight_count = 0

    @asynccontextmanager
    async def admit(self, request: Request) -> AsyncIterator[bytes]:
        """Yield the request's body, and count the request as in flight meanwhile. Raises RequestError."""
        self._authenticate(request)
        self._check_body_size(int(request.headers.get("content-length", 0)))
        if self._in_flight_count >= self._settings.max_requests:
            raise RequestError(429, "too_many_requests", f"{self._in_flight_count} requests are in flight")
        self._in_flight_count += 1
        try:
            yield await self._read_body(request)
        finally:
            self._in_flight_count -= 1

    def _authenticate(self, request: Request) -> None:
        if self._token is None:
            # Any web page could otherwise make a browser call a server on its user's loopback address.
            if "origin" in request.headers:
                raise RequestError(403, "forbidden_origin", "a request from a browser needs a bearer token")
            return
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(token.strip().encode("latin-1"), self._token.encode()):
            raise RequestError(401, "unauthorized", "the header `Authorization: Bearer TOKEN` is missing or wrong")

    def _check_body_size(self, byte_count: int) -> None:
        if byte_count > self._settings.max_body_bytes:
            raise RequestError(413, "too_large", f"the body is over {self._settings.max_body_bytes} bytes")

    async def _read_body(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(self._settings.request_timeout):
                async for chunk in request.stream():
                    body += chunk
                    self._check_body_size(len(body))
        except TimeoutError, ClientDisconnect:
            message = f"the body was not received in {self._settings.request_timeout:g} s"
            raise RequestError(408, "request_timeout", message) from None
        return bytes(body)
