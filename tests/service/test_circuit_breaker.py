import pytest

from deadpan.errors import DeadpanError
from deadpan.schemas.verdict import create_dead_letter
from deadpan.service.circuit_breaker import InferenceCircuitBreaker

FAILED = create_dead_letter({}, "inference_failed", "")
SCORED = {"status": "scored"}


def test_breaker_trips_at_the_45th_failure_of_50():
    breaker = InferenceCircuitBreaker()
    breaker.record_outcomes([SCORED] * 50 + [FAILED] * 44)
    with pytest.raises(DeadpanError, match="45 of the last 50 posts failed with inference_failed"):
        breaker.record_outcomes([FAILED])


def test_scored_posts_keep_the_breaker_closed():
    breaker = InferenceCircuitBreaker()
    breaker.record_outcomes(([FAILED] * 4 + [SCORED]) * 100)
    with pytest.raises(DeadpanError):
        breaker.record_outcomes([FAILED] * 50)


@pytest.mark.parametrize(
    "outcome", [create_dead_letter({}, "invalid_json", ""), {"status": "deleted"}, {"status": "not_assessed"}]
)
def test_post_that_never_reaches_the_model_is_not_a_success(outcome):
    with pytest.raises(DeadpanError, match="45 of the last 45"):
        InferenceCircuitBreaker().record_outcomes(([FAILED] * 4 + [outcome]) * 12)
