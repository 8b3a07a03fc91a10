"""Bisecting a failed batch, so that one poison post costs only its own verdict."""

from collections.abc import Awaitable, Callable, Sequence

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt, wait_random

from deadpan.errors import InferenceError
from deadpan.schemas.record import Record
from deadpan.schemas.verdict import Outcome, Verdict, create_dead_letter

_SINGLE_POST_ATTEMPTS = 3
# Triton fails every request in a dynamic batch. Without jitter, a good post would retry in step with a poison one.
_MAX_RETRY_DELAY_SECONDS = 0.05


async def isolate_failures(
    records: Sequence[Record],
    score: Callable[[Sequence[Record]], Awaitable[list[Verdict]]],
    check_health: Callable[[], Awaitable[None]],
) -> list[Outcome]:
    """Return `score(records)`, with a dead letter for each record that raises InferenceError on its own.

    After each failure, `check_health` raises OutageError if the model is at fault rather than a post.
    """

    async def score_or_check_health() -> list[Outcome]:
        try:
            return [*await score(records)]
        except InferenceError:
            await check_health()
            raise

    if not records:
        return []
    retrying = AsyncRetrying(
        retry=retry_if_exception_type(InferenceError),
        stop=stop_after_attempt(_SINGLE_POST_ATTEMPTS if len(records) == 1 else 1),
        wait=wait_random(0, _MAX_RETRY_DELAY_SECONDS),
        reraise=True,
    )
    try:
        return await retrying(score_or_check_health)
    except InferenceError as error:
        if len(records) == 1:
            return [create_dead_letter(records[0].source, error.code, str(error))]
    middle = len(records) // 2
    first_half = await isolate_failures(records[:middle], score, check_health)
    return first_half + await isolate_failures(records[middle:], score, check_health)
