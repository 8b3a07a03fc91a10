"""The circuit breaker that keeps a broken model from draining the input topic into dead letters."""

from collections import deque
from collections.abc import Iterable

from deadpan.errors import DeadpanError
from deadpan.schemas.verdict import INTERNAL_ERROR_CODES, Outcome


class InferenceCircuitBreaker:
    """Trips when `failure_limit` of the last `window_size` posts that reached the model failed.

    Invalid, deleted and empty posts never reach the model, so they count as neither success nor failure.
    """

    def __init__(self, failure_limit: int = 45, window_size: int = 50) -> None:
        self._failure_limit = failure_limit
        self._failures: deque[bool] = deque(maxlen=window_size)

    def record_outcomes(self, outcomes: Iterable[Outcome]) -> None:
        """Add `outcomes` to the window. Raises DeadpanError when the breaker trips."""
        for outcome in outcomes:
            if "error" not in outcome:
                if outcome["status"] == "scored":
                    self._failures.append(False)
            elif outcome["error"]["code"] in INTERNAL_ERROR_CODES:
                self._record_failure(outcome["error"]["code"])

    def _record_failure(self, code: str) -> None:
        self._failures.append(True)
        failure_count = sum(self._failures)
        if failure_count >= self._failure_limit:
            raise DeadpanError(
                f"{failure_count} of the last {len(self._failures)} posts failed with {code}. "
                "Stopping without a commit: check the model and Triton"
            )
