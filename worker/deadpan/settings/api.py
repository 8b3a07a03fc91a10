"""The settings of the HTTP server."""

from pydantic import Field

from deadpan.settings.base import Settings


class ApiSettings(Settings):
    """HTTP server."""

    host: str = Field(
        "127.0.0.1", description="The address to bind to. Other than loopback, it needs DEADPAN_API_TOKEN."
    )
    port: int = Field(
        8080, ge=0, le=65_535, description="The port of the API, probes and metrics. 0 selects a free port."
    )
    allow_unauthenticated: bool = Field(False, description="Serve on any --host without a bearer token.")
    max_body_bytes: int = Field(8 * 2**20, ge=1, le=32 * 2**20, description="A larger request body gets status 413.")
    max_requests: int = Field(128, ge=1, le=100_000, description="With this many in flight, a request gets status 429.")
    request_timeout: float = Field(
        30.0, ge=0.1, le=3600, description="The timeout for receiving a request's body, and for scoring it, in seconds."
    )
