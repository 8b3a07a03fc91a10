from hypothesis import given
from hypothesis import strategies as st
from tests.support.pipeline_values import create_record

from deadpan.pipeline.batching import TOKENS_PER_COST_UNIT, CostEstimator, split_by_cost
from deadpan.pipeline.text_limits import MAX_INPUT_TOKENS

estimate_cost = CostEstimator(lambda item: 32).estimate_cost


@given(st.lists(st.integers(0, 20), max_size=30), st.integers(1, 200))
def test_batches_keep_order_and_end_at_their_budget(media_counts, budget):
    records = [create_record(id=index, media=[{}] * count) for index, count in enumerate(media_counts)]
    batches = list(split_by_cost(records, budget, estimate_cost))
    assert [record for batch in batches for record in batch] == records
    assert all(sum(map(estimate_cost, batch[:-1])) < budget for batch in batches)


def test_cost_counts_text_length_and_only_the_context_and_media_that_are_read():
    record = create_record(text="a" * 560, context=["message"] * 9, media=[{}] * 25)
    assert estimate_cost(record) == 3 + 2 + 20 * 32


def test_cost_is_counted_after_expansion_and_is_capped():
    assert estimate_cost(create_record(text="so good 😂")) == 1
    for text in ("😂🙃" * 100, ":joy:" * 200, "&#128514;" * 200, "\ufdfa" * 200):
        assert estimate_cost(create_record(text=text)) > 16
        assert estimate_cost(create_record(context=[text])) > 16
    assert estimate_cost(create_record(text="😂🙃" * 25_000)) == 1 + MAX_INPUT_TOKENS // TOKENS_PER_COST_UNIT
