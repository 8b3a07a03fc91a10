"""The worker's liveness and readiness, and the HTTP server of its probes and metrics."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from deadpan.errors import DeadpanError
from deadpan.observability.log import log
from deadpan.observability.metrics import Metrics
from deadpan.settings import WorkerSettings


class Health:
    """Tracks progress and outages. A server is `kafka`, `delivery`, `inference` or `schema_registry`."""

    def __init__(self, metrics: Metrics, stall_seconds: float) -> None:
        self._metrics = metrics
        self._stall_seconds = stall_seconds
        self._last_progress_time = time.monotonic()
        self.outages: set[str] = set()
        self.is_serving = False
        for server in ("kafka", "delivery", "inference", "schema_registry"):
            metrics.outage.labels(server).set(0)

    @property
    def seconds_without_progress(self) -> float:
        return time.monotonic() - self._last_progress_time

    def record_progress(self) -> None:
        """Record that output was delivered, or that no work is pending."""
        self._last_progress_time = time.monotonic()

    def start_outage(self, server: str, cause: str) -> None:
        if server not in self.outages:
            log.warning("Outage started", server=server, cause=cause)
            self.outages.add(server)
            self._metrics.outage.labels(server).set(1)

    def end_outage(self, server: str) -> None:
        if server in self.outages:
            log.info("Outage ended", server=server)
            self.outages.remove(server)
            self._metrics.outage.labels(server).set(0)
            self.record_progress()

    def get_liveness_error(self) -> str | None:
        """Return why a restart is needed. A restart cannot end an outage, so a worker in one is live."""
        if not self.outages and self.seconds_without_progress > self._stall_seconds:
            return f"pending work made no progress for {self._stall_seconds:g} seconds"
        return None

    def get_readiness_error(self) -> str | None:
        """Return why the worker is not processing posts."""
        if self.outages:
            return f"waiting for {' and '.join(sorted(self.outages))}"
        return self.get_liveness_error() if self.is_serving else "starting or stopping"


@asynccontextmanager
async def serve_probes(health: Health, metrics: Metrics, settings: WorkerSettings) -> AsyncIterator[int]:
    """Serve /metrics, /healthz and /readyz, and yield the port. A blocked event loop fails the probes."""

    async def handle_request(request: web.Request) -> web.Response:
        if request.path == "/metrics":
            return web.Response(body=generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})
        error = health.get_liveness_error() if request.path == "/healthz" else health.get_readiness_error()
        return web.Response(status=503 if error else 200, text=f"{error or 'ok'}\n")

    application = web.Application()
    application.add_routes(web.get(path, handle_request) for path in ("/metrics", "/healthz", "/readyz"))
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, settings.metrics_host, settings.metrics_port).start()
        except OSError as error:
            raise DeadpanError(f"--metrics-port: cannot listen on {settings.metrics_port} ({error.strerror})") from None
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
