"""Inference on Triton, over gRPC."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import grpc
from tritonclient.grpc.aio import InferenceServerClient, InferInput
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from deadpan.errors import InferenceError, InferenceTimeoutError, OutageError
from deadpan.schemas.arrays import Array
from deadpan.schemas.manifest import Graph
from deadpan.settings import SecuritySettings, TritonSettings
from deadpan.settings.secrets import read_secret, require_encryption

KEEPALIVE_SECONDS = 5.0
"""A connection that is silent for this long is pinged, and closed if the ping is unanswered for as long again."""
MAX_CALLS_PER_GRAPH = 16

_MODEL_ERROR_STATUSES = {
    str(grpc.StatusCode.INTERNAL),
    str(grpc.StatusCode.INVALID_ARGUMENT),
    str(grpc.StatusCode.UNKNOWN),
}
_TIMEOUT_STATUS = str(grpc.StatusCode.DEADLINE_EXCEEDED)
_HEARTBEAT_SECONDS = 0.5
_INDEX_TIMEOUT_SECONDS = 10.0
_CLOSE_TIMEOUT_SECONDS = 2.0


class TritonInference:
    """An Inference backend on Triton. Every call names a graph version, has a timeout, and fails over."""

    max_concurrent_requests = 4

    def __init__(self, settings: TritonSettings, security: SecuritySettings) -> None:
        self._address = settings.triton
        self._timeout = settings.triton_timeout
        is_encrypted = bool(settings.triton_tls or settings.triton_ca or settings.triton_cert)
        self._headers = None
        self._in_flight_calls: set[asyncio.Task[Any]] = set()
        self._call_slots: dict[str, asyncio.Semaphore] = defaultdict(lambda: asyncio.Semaphore(MAX_CALLS_PER_GRAPH))
        self._heartbeat: asyncio.Task[None] | None = None
        if token := read_secret("triton_token"):
            require_encryption("Triton", is_encrypted, security.allow_cleartext_password, "set `triton_tls=`")
            # For a gateway in front of Triton, and for Triton's own --grpc-restricted-protocol.
            self._headers = {"authorization": f"Bearer {token}", "triton-grpc-protocol-token": token}
        self._client = InferenceServerClient(
            self._address,
            ssl=is_encrypted,
            root_certificates=settings.triton_ca,
            certificate_chain=settings.triton_cert,
            private_key=settings.triton_key or settings.triton_cert,
            channel_args=_build_channel_arguments(),
        )

    async def list_versions(self) -> dict[str, list[int]]:
        timeout = min(self._timeout, _INDEX_TIMEOUT_SECONDS)
        with self._translate_errors("the model index", depends_on_input=False):
            index = await self._client.get_model_repository_index(self._headers, client_timeout=timeout)
        ready = defaultdict(list)
        for model in index.models:
            if model.state == "READY":
                ready[model.name].append(int(model.version))
        return dict(ready)

    async def run(self, graph: Graph, inputs: Sequence[Array]) -> list[Array]:
        tensors = [
            InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(array)
            for name, array in zip(graph.inputs, inputs, strict=True)
        ]
        send = partial(
            self._client.infer,
            graph.name,
            tensors,
            str(graph.version),
            client_timeout=self._timeout,
            headers=self._headers,
        )
        slots = self._call_slots[graph.name]
        await slots.acquire()
        call = asyncio.create_task(_send_with_failover(send))
        self._in_flight_calls.add(call)
        call.add_done_callback(partial(self._finish_call, slots))
        if self._heartbeat is None or self._heartbeat.done():
            self._heartbeat = asyncio.create_task(self._send_heartbeats())
        with self._translate_errors(graph.name, depends_on_input=True):
            # Cancelling a call can crash Triton (its issues 7368 and 8034), so an abandoned one keeps its slot.
            await asyncio.wait([call])
            result = call.result()
        return [result.as_numpy(name) for name in graph.outputs]

    async def close(self) -> None:
        if self._heartbeat:
            self._heartbeat.cancel()
        if self._in_flight_calls:
            await asyncio.wait(self._in_flight_calls, timeout=_CLOSE_TIMEOUT_SECONDS)
        await self._client.close()

    def _finish_call(self, slots: asyncio.Semaphore, call: asyncio.Task[Any]) -> None:
        slots.release()
        self._in_flight_calls.discard(call)
        if not call.cancelled():
            call.exception()

    async def _send_heartbeats(self) -> None:
        """Keep requests flowing during a slow call, so that a replica that hangs in the middle of one is noticed.

        gRPC stops after two pings without a request, which keeps it within Triton's ping limit.
        """
        while self._in_flight_calls:
            earlier_calls = set(self._in_flight_calls)
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            if not earlier_calls.isdisjoint(self._in_flight_calls):
                with suppress(InferenceServerException):
                    await self._client.is_server_live(self._headers, client_timeout=KEEPALIVE_SECONDS)

    @contextmanager
    def _translate_errors(self, subject: str, depends_on_input: bool) -> Iterator[None]:
        """Raise InferenceError or OutageError instead. Triton's message is omitted, because it may quote the input."""
        try:
            yield
        except InferenceServerException as error:
            status = str(error.status()).removeprefix("StatusCode.")
            if depends_on_input and error.status() in _MODEL_ERROR_STATUSES:
                raise InferenceError(f"{subject} failed on Triton ({status})") from None
            is_timeout = depends_on_input and error.status() == _TIMEOUT_STATUS
            error_class = InferenceTimeoutError if is_timeout else OutageError
            raise error_class(f"`triton=`: {self._address} did not serve {subject} ({status})") from None


async def _send_with_failover(send: Callable[[], Awaitable[Any]]) -> Any:
    """Retry a failure other than a timeout, since it may be one replica's.

    A single retry could reach the same replica, after other calls advanced the round robin. Two at once can't.
    """
    try:
        return await send()
    except InferenceServerException as error:
        if error.status() == _TIMEOUT_STATUS:
            raise
    errors = []
    for result in await asyncio.gather(send(), send(), return_exceptions=True):
        if not isinstance(result, BaseException):
            return result
        errors.append(result)
    # The input is to blame only if no replica was unavailable.
    raise min(errors, key=_is_model_error)


def _is_model_error(error: BaseException) -> bool:
    return isinstance(error, InferenceServerException) and error.status() in _MODEL_ERROR_STATUSES


def _build_channel_arguments() -> list[tuple[str, int | str]]:
    keepalive_ms = int(KEEPALIVE_SECONDS * 1_000)
    return [
        # Passing any channel argument resets the client's message size limits.
        ("grpc.max_send_message_length", 2**31 - 1),
        ("grpc.max_receive_message_length", 2**31 - 1),
        # A name with several addresses, such as a headless Kubernetes service, is load-balanced.
        ("grpc.lb_policy_name", "round_robin"),
        ("grpc.initial_reconnect_backoff_ms", 200),
        ("grpc.max_reconnect_backoff_ms", 2_000),
        ("grpc.keepalive_time_ms", keepalive_ms),
        ("grpc.keepalive_timeout_ms", keepalive_ms),
        ("grpc.http2.ping_timeout_ms", keepalive_ms),
    ]
