"""Binding the socket, and running the server until a signal."""

import asyncio
import math
import signal
import socket
from ipaddress import ip_address

import uvicorn

from deadpan.api.admission import AdmissionControl
from deadpan.api.app import create_app
from deadpan.api.readiness import ReadinessMonitor
from deadpan.api.scoring import ScoreHandler
from deadpan.bootstrap import open_pipeline
from deadpan.errors import DeadpanError
from deadpan.observability.log import enable_library_warnings, log
from deadpan.settings import ApiSettings, ScoringSettings
from deadpan.settings.secrets import read_secret

# Longer than common load balancers' idle timeout of 60 s, so that they never reuse a closing connection.
_KEEP_ALIVE_SECONDS = 75


async def run_server(scoring: ScoringSettings, settings: ApiSettings) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight. Raises DeadpanError."""
    token = (read_secret("api_token") or "").strip() or None
    # The socket is bound first, because loading the model is slow. It listens only once the model is ready.
    with bind_socket(settings, has_token=token is not None) as listener:
        async with open_pipeline(scoring) as pipeline:
            readiness = ReadinessMonitor(pipeline)
            handler = ScoreHandler(pipeline, AdmissionControl(settings, token), readiness, settings.request_timeout)
            config = uvicorn.Config(
                create_app(handler, readiness, pipeline.metrics, requires_token=token is not None),
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=_KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=math.ceil(settings.request_timeout),
            )
            server = uvicorn.Server(config)
            # uvicorn raises the signal again after its shutdown, which by default would skip closing the pipeline.
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(signal_number, server.handle_exit)
            probes = asyncio.create_task(readiness.run_probes())
            listener.listen(config.backlog)
            enable_library_warnings()
            log.info("Serving", host=settings.host, port=listener.getsockname()[1], model=pipeline.model)
            try:
                await server.serve([listener])
            finally:
                probes.cancel()


def bind_socket(settings: ApiSettings, has_token: bool) -> socket.socket:
    """Return a socket that is not yet listening. Raises DeadpanError for an unprotected address other than loopback."""
    try:
        family, socket_type, protocol, _, address = socket.getaddrinfo(
            settings.host, settings.port, type=socket.SOCK_STREAM
        )[0]
    except OSError, UnicodeError:
        raise DeadpanError(f"`host=`: can't resolve {settings.host!r}") from None
    if not (has_token or settings.allow_unauthenticated or ip_address(address[0]).is_loopback):
        raise DeadpanError(
            f"`host=`: {settings.host} is not a loopback address: set DEADPAN_API_TOKEN, or `allow_unauthenticated=`"
        )
    listener = socket.socket(family, socket_type, protocol)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind(address)
    except OSError as error:
        listener.close()
        raise DeadpanError(f"`port=`: can't listen on {settings.host}:{settings.port} ({error.strerror})") from None
    return listener
