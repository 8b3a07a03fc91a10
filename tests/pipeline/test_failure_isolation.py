import pytest
from tests.support.pipeline_values import create_record

from deadpan.errors import InferenceError, OutageError
from deadpan.pipeline.failure_isolation import isolate_failures


def create_scorer(failures_by_id):
    """Return a scoring function that fails for each post id the given number of times."""

    async def score(records):
        for record in records:
            if failures_by_id.get(record.content.id):
                failures_by_id[record.content.id] -= 1
                raise InferenceError("failed")
        return [{"post_id": record.content.id} for record in records]

    return score


async def pass_health_check():
    pass


async def test_only_the_failing_posts_get_dead_letters():
    records = [create_record(id=post_id) for post_id in "abcde"]
    outcomes = await isolate_failures(records, create_scorer({"b": 99, "e": 99}), pass_health_check)
    summary = [outcome.get("post_id") or outcome["error"]["code"] for outcome in outcomes]
    assert summary == ["a", "inference_failed", "c", "d", "inference_failed"]


@pytest.mark.parametrize(("failure_count", "is_rejected"), [(2, False), (3, True)])
async def test_single_post_is_retried_twice(failure_count, is_rejected):
    (outcome,) = await isolate_failures([create_record(id="a")], create_scorer({"a": failure_count}), pass_health_check)
    assert ("error" in outcome) == is_rejected


async def test_no_post_is_rejected_while_the_model_is_unhealthy():
    async def fail_health_check():
        raise OutageError("unhealthy")

    with pytest.raises(OutageError, match="unhealthy"):
        await isolate_failures([create_record(id="a")], create_scorer({"a": 99}), fail_health_check)
