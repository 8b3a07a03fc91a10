"""`deadpan serve`."""

from deadpan.settings import ApiSettings, ScoringSettings


def serve(settings: ApiSettings, scoring: ScoringSettings) -> None:
    """Score posts over HTTP, until SIGTERM. POST /v1/score takes a post, or a list of posts."""
    import asyncio

    from deadpan.api.server import run_server
    from deadpan.observability.log import configure_logging

    configure_logging()
    asyncio.run(run_server(scoring, settings))
