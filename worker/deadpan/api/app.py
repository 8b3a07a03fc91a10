"""The routes and their OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import TypeAdapter
from starlette.exceptions import HTTPException

from deadpan.api.errors import ErrorBody, RequestError
from deadpan.api.parsing import MAX_POSTS
from deadpan.api.readiness import ReadinessMonitor
from deadpan.api.scoring import ScoreHandler
from deadpan.observability.metrics import Metrics
from deadpan.schemas.post import Post
from deadpan.schemas.verdict import DeadLetter, Verdict

_SCORE_PATH = "/v1/score"
_SCORE_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"model": Verdict | list[Verdict | DeadLetter], "description": "The verdict, or one outcome per post."},
    400: {"model": ErrorBody, "description": "The body is not JSON."},
    401: {"model": ErrorBody, "description": "The bearer token is missing or wrong."},
    403: {"model": ErrorBody, "description": "A browser sent the request, and the server has no token."},
    408: {"model": ErrorBody, "description": "The body arrived too slowly."},
    413: {"model": ErrorBody, "description": "The body, the list or the single post is over a limit."},
    422: {"model": DeadLetter, "description": "The single post is invalid."},
    429: {"model": ErrorBody, "description": "Too many requests are in flight. Retry."},
    500: {"model": DeadLetter, "description": "The model or the media decoder failed on the single post."},
    503: {"model": ErrorBody, "description": "Inference is unavailable or timed out. Retry."},
}


def create_app(handler: ScoreHandler, readiness: ReadinessMonitor, metrics: Metrics, requires_token: bool) -> FastAPI:
    # The interactive pages are off, because they load scripts from a third party.
    app = FastAPI(title="deadpan", version=version("deadpan"), docs_url=None, redoc_url=None)

    @app.post(_SCORE_PATH, operation_id="score", responses=_SCORE_RESPONSES)
    async def score_posts(request: Request) -> Response:
        """Return the verdict of a post, or a verdict or dead letter for each post of a list."""
        return await handler.handle_request(request)

    @app.get("/healthz", operation_id="get_liveness", response_class=PlainTextResponse)
    async def get_liveness() -> Response:
        """Respond while the event loop runs. A restart can't end an outage, so this passes during one."""
        return PlainTextResponse("ok\n")

    @app.get("/readyz", operation_id="get_readiness", response_class=PlainTextResponse)
    async def get_readiness() -> Response:
        """Respond with status 503 during an inference outage."""
        return PlainTextResponse("ok\n") if readiness.is_ready else PlainTextResponse("waiting for inference\n", 503)

    @app.get("/metrics", operation_id="get_metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        """Return the Prometheus metrics."""
        return Response(generate_latest(metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})

    @app.exception_handler(HTTPException)
    async def handle_routing_error(_: Request, error: HTTPException) -> Response:
        message = f"{error.detail}. Posts go to POST {_SCORE_PATH}"
        return RequestError(error.status_code, "no_such_route", message).to_response(error.headers)

    _describe_score_request(app.openapi(), requires_token)
    return app


def _describe_score_request(document: dict[str, Any], requires_token: bool) -> None:
    """FastAPI can't derive these, because the handler parses the body itself to reject a list's posts one by one."""
    schema = TypeAdapter(Post | list[Post]).json_schema(ref_template="#/components/schemas/{model}")
    schemas = document["components"]["schemas"]
    schemas |= schema.pop("$defs")
    schemas["Post"]["required"].remove("id")
    operation = document["paths"][_SCORE_PATH]["post"]
    operation["requestBody"] = {
        "required": True,
        "description": f"A post, or at most {MAX_POSTS}. A post with `text` or `media` needs no `id`.",
        "content": {"application/json": {"schema": schema}},
    }
    if requires_token:
        document["components"]["securitySchemes"] = {"bearer": {"type": "http", "scheme": "bearer"}}
        operation["security"] = [{"bearer": []}]
