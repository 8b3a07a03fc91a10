"""The circuit breaker that stops requests to a media host that is failing, slow or rate limiting."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

_WINDOW_SIZE = 20
_MIN_FAILURE_RATIO = 0.8


@dataclass
class _HostState:
    failed_by_post: dict[int, bool] = field(default_factory=dict)
    """Whether each recent post's requests all failed, oldest first."""
    next_trial_time: float | None = None
    """None while the breaker is closed."""
    resume_time: float = 0.0


class HostCircuitBreaker:
    """Opens for a host when it failed for `failure_limit` posts, and for 80% of its last 20 posts.

    Failures are counted per post, so one post can't open the breaker of a shared host. An open breaker allows one
    trial per `cooldown_seconds`, and closes on the first success. It remembers the `max_hosts` latest hosts.
    """

    def __init__(
        self,
        failure_limit: int = 5,
        cooldown_seconds: float = 10.0,
        max_hosts: int = 10_000,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._failure_limit = failure_limit
        self._cooldown_seconds = cooldown_seconds
        self._max_hosts = max_hosts
        self._clock = clock
        self._hosts: OrderedDict[str, _HostState] = OrderedDict()

    def allow_request(self, host: str) -> bool:
        """Return whether to contact `host`. Allowing a trial request starts the next cooldown."""
        state = self._hosts.get(host)
        if state is None or state.next_trial_time is None:
            return True
        if self._clock() < state.next_trial_time:
            return False
        state.next_trial_time = self._clock() + self._cooldown_seconds
        return True

    def record_result(self, host: str, post_id: str, failed: bool) -> None:
        state = self._get_state(host)
        results = state.failed_by_post
        if not failed and state.next_trial_time is not None:
            state.next_trial_time = None
            results.clear()
        results[hash(post_id)] = results.pop(hash(post_id), True) and failed
        if len(results) > _WINDOW_SIZE:
            del results[next(iter(results))]
        if failed and sum(results.values()) >= max(self._failure_limit, _MIN_FAILURE_RATIO * len(results)):
            state.next_trial_time = self._clock() + self._cooldown_seconds

    def pause(self, host: str, seconds: float) -> None:
        """Record the host's `Retry-After`."""
        state = self._get_state(host)
        state.resume_time = max(state.resume_time, self._clock() + seconds)

    def get_remaining_pause(self, host: str) -> float:
        state = self._hosts.get(host)
        return max(0.0, state.resume_time - self._clock()) if state else 0.0

    def _get_state(self, host: str) -> _HostState:
        state = self._hosts[host] = self._hosts.pop(host, _HostState())
        if len(self._hosts) > self._max_hosts:
            self._hosts.popitem(last=False)
        return state
