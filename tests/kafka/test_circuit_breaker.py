import pytest
from aiokafka import errors

from deadpan.errors import DeadpanError
from deadpan.kafka.circuit_breaker import ProduceCircuitBreaker


def test_permanent_error_trips_the_breaker_at_once():
    with pytest.raises(DeadpanError, match=r"verdicts \(TopicAuthorizationFailedError\)"):
        ProduceCircuitBreaker().record_failure(errors.TopicAuthorizationFailedError(), "verdicts", made_progress=True)


@pytest.mark.parametrize(("error", "made_progress"), [(TimeoutError(), False), (errors.UnknownError(), True)])
def test_only_consecutive_unknown_errors_without_progress_trip_the_breaker(error, made_progress):
    breaker = ProduceCircuitBreaker(unknown_error_limit=2)
    for _ in range(3):
        breaker.record_failure(errors.UnknownError(), "verdicts", made_progress=False)
        breaker.record_failure(error, "verdicts", made_progress)
    breaker.record_failure(errors.UnknownError(), "verdicts", made_progress=False)
    with pytest.raises(DeadpanError, match="UnknownError"):
        breaker.record_failure(errors.UnknownError(), "verdicts", made_progress=False)
