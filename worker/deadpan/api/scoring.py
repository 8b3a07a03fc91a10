"""The handler of POST /v1/score."""

import asyncio

from fastapi import Request, Response
from pydantic_core import to_json

from deadpan.api.admission import AdmissionControl
from deadpan.api.errors import RequestError
from deadpan.api.parsing import parse_body
from deadpan.api.readiness import ReadinessMonitor
from deadpan.errors import DeadpanError, format_cli_message
from deadpan.observability.log import log
from deadpan.pipeline.dynamic_batching import DynamicBatcher
from deadpan.pipeline.pipeline import Pipeline
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import INTERNAL_ERROR_CODES, Outcome

# A thread would cost more than parsing a body of this size.
_MAX_INLINE_PARSE_BYTES = 16_384


class ScoreHandler:
    def __init__(
        self, pipeline: Pipeline, admission: AdmissionControl, readiness: ReadinessMonitor, timeout_seconds: float
    ) -> None:
        self._mapping = pipeline.mapping
        self._metrics = pipeline.metrics
        self._batcher = DynamicBatcher(pipeline)
        self._admission = admission
        self._readiness = readiness
        self._timeout_seconds = timeout_seconds

    async def handle_request(self, request: Request) -> Response:
        with self._metrics.http_request_seconds.time():
            try:
                async with self._admission.admit(request) as body:
                    response = await self._score_body(body)
            except RequestError as error:
                response = error.to_response()
        self._metrics.http_requests.labels(response.status_code).inc()
        return response

    async def _score_body(self, body: bytes) -> Response:
        if len(body) <= _MAX_INLINE_PARSE_BYTES:
            records, is_list = parse_body(body, self._mapping)
        else:
            records, is_list = await asyncio.to_thread(parse_body, body, self._mapping)
        outcomes = await self._score_records(records)
        self._metrics.record_outcomes(outcomes)
        content = to_json(outcomes if is_list else outcomes[0], inf_nan_mode="null")
        return Response(content, 200 if is_list else _select_status(outcomes[0]), media_type="application/json")

    async def _score_records(self, records: list[Record]) -> list[Outcome]:
        if self._readiness.is_ready:
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    return await self._batcher.score(records)
            except TimeoutError:
                raise RequestError(503, "unavailable", f"not scored in {self._timeout_seconds:g} s") from None
            except DeadpanError as error:
                # The cause names internal addresses, so it goes only to the log.
                log.warning("A request failed", cause=format_cli_message(error))
        raise RequestError(503, "unavailable", "inference is unavailable")


def _select_status(outcome: Outcome) -> int:
    if "error" not in outcome:
        return 200
    code = outcome["error"]["code"]
    if code in INTERNAL_ERROR_CODES:
        return 500
    return 413 if code == "too_large" else 422
