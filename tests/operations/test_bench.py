import json

from tests.support.commands import run_deadpan


def test_bench_counts_verdicts_and_fails_on_losses_or_a_threshold(streams):
    load = {"brokers": streams.brokers, "rate": 100, "seconds": 0.5, **streams.topics, "dead_letters": None}
    assert json.loads(run_deadpan("bench", status=1, patience=0.2, **load).stdout)["lost"] == 50
    streams.start_worker().wait_until_ready()
    result = json.loads(run_deadpan("bench", **load).stdout)
    assert (result["answered"], result["lost"], result["repeats"]) == (50, 0, 0)
    assert "--max-p99" in run_deadpan("bench", status=1, max_p99=0, **load).stderr
