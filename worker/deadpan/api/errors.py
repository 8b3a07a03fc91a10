"""The error response of a request that was not scored."""

from collections.abc import Mapping
from typing import TypedDict

from fastapi import Response

from deadpan.schemas.verdict import Problem, serialize_outcome

_HEADERS_BY_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


class ErrorBody(TypedDict):
    error: Problem


class RequestError(Exception):
    """A request fails as a whole. `message` contains none of its content."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code

    def to_response(self, headers: Mapping[str, str] | None = None) -> Response:
        body: ErrorBody = {"error": {"code": self.code, "message": str(self)}}
        headers = headers or _HEADERS_BY_STATUS.get(self.status)
        return Response(serialize_outcome(body), self.status, headers, "application/json")
