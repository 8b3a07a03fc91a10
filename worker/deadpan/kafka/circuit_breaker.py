"""The circuit breaker that stops retrying a write that Kafka will never accept."""

from aiokafka import errors

from deadpan.errors import DeadpanError

_PERMANENT_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.ClusterAuthorizationFailedError,
    errors.InvalidTopicError,
    errors.InvalidTimestampError,
    errors.PolicyViolationError,
    errors.UnsupportedForMessageFormatError,
)


class ProduceCircuitBreaker:
    """Trips on a permanent error, or on `unknown_error_limit` consecutive unknown errors without progress.

    aiokafka reports some permanent errors, such as INVALID_RECORD, as UnknownError.
    """

    def __init__(self, unknown_error_limit: int = 5) -> None:
        self._unknown_error_limit = unknown_error_limit
        self._unknown_error_count = 0

    def record_failure(self, error: Exception, topic: str, made_progress: bool) -> None:
        """Record a failed write to `topic`. Raises DeadpanError when the breaker trips."""
        is_unknown = isinstance(error, errors.UnknownError) and not made_progress
        self._unknown_error_count = self._unknown_error_count + 1 if is_unknown else 0
        if isinstance(error, _PERMANENT_ERRORS) or self._unknown_error_count >= self._unknown_error_limit:
            raise DeadpanError(f"Kafka refuses to write to {topic} ({type(error).__name__})")
