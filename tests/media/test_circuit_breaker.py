from types import SimpleNamespace

from deadpan.media.circuit_breaker import HostCircuitBreaker


def record_failures(breaker, host, post_ids):
    for post_id in post_ids:
        breaker.record_result(host, post_id, failed=True)


def test_breaker_opens_per_host_and_counts_each_post_once():
    breaker = HostCircuitBreaker(failure_limit=2)
    record_failures(breaker, "a", "1" * 20)
    assert breaker.allow_request("a")
    record_failures(breaker, "a", "2")
    assert not breaker.allow_request("a") and breaker.allow_request("b")


def test_breaker_opens_by_the_failure_ratio_of_recent_posts():
    breaker = HostCircuitBreaker()
    for index in range(40):
        breaker.record_result("mixed", str(index), failed=index % 2 == 0)
        breaker.record_result("mostly failing", str(index), failed=index % 10 != 0)
    assert breaker.allow_request("mixed") and not breaker.allow_request("mostly failing")


def test_open_breaker_allows_one_trial_per_cooldown_and_closes_on_success():
    clock = SimpleNamespace(now=0)
    breaker = HostCircuitBreaker(failure_limit=1, cooldown_seconds=30, clock=lambda: clock.now)
    record_failures(breaker, "a", "1")
    clock.now = 29
    assert not breaker.allow_request("a")
    clock.now = 30
    assert [breaker.allow_request("a") for _ in range(2)] == [True, False]
    breaker.record_result("a", "2", failed=False)
    assert [breaker.allow_request("a") for _ in range(2)] == [True, True]


def test_oldest_host_is_forgotten():
    breaker = HostCircuitBreaker(failure_limit=1, max_hosts=2)
    for host in "abc":
        record_failures(breaker, host, "1")
    assert [breaker.allow_request(host) for host in "abc"] == [True, False, False]
