import random

import pytest
from tests.support.tiny import write_lines

from deadpan import DeadpanError
from deadpan.evaluation.coverage import LabelCoverage
from deadpan.evaluation.labels import LabelJoin
from deadpan.evaluation.revisions import RevisionIndex
from deadpan.schemas.post import Labels, Post
from deadpan.schemas.record import Record


def create_record(partition, offset, timestamp, **fields):
    source = {"topic": "posts", "partition": partition, "offset": offset, "timestamp": timestamp}
    return Record(source, Post(id="1", **fields))


@pytest.mark.parametrize("seed", range(5))
def test_revision_status_does_not_depend_on_the_order_of_partitions(seed):
    records = [create_record(1, 50, 10, deleted=True), create_record(0, 7, 20), create_record(2, 0, 30)]
    index = RevisionIndex(random.Random(seed).sample(records, 3))
    assert [index.get_status(record) for record in records] == ["edited", "edited", "latest"]


def test_offsets_outrank_timestamps_within_a_partition():
    records = [create_record(0, 0, 20), create_record(0, 1, 10, deleted=True)]
    assert RevisionIndex(records).get_status(records[0]) == "deleted"


def test_a_row_with_text_labels_that_revision_once(tmp_path):
    rows = [{"id": "1", "text": text, "labels": {"sarcastic": True}} for text in ("old\r\ntext", "never sent")]
    join = LabelJoin(write_lines(tmp_path / "labels.jsonl", rows))
    assert join.join(Post(id="1", text="old\ntext"), "edited").labels == Labels(sarcastic=True)
    assert join.join(Post(id="1", text="old\ntext"), "edited") is None
    assert join.join(Post(id="1", text="new text"), "latest") is None
    assert join.count_rows() == {"joined": 1, "conflicting": 0, "edited": 1, "deleted": 0, "unknown": 0}


def test_conflicting_rows_lose_only_the_disputed_task(tmp_path):
    (tmp_path / "labels.csv").write_text('id,sarcastic,emotion,sampling_weight\n1,yes,anger,"2,5"\n1,no,anger,2.5\n')
    assert LabelJoin(tmp_path / "labels.csv").join(Post(id="1"), "latest") == (Labels(emotion="anger"), 2.5)


@pytest.mark.parametrize("weight", ["0", "-1", "nan", "inf", "heavy"])
def test_invalid_weight_names_its_line(tmp_path, weight):
    (tmp_path / "labels.csv").write_text(f"id,sarcastic,sampling_weight\n1,yes,{weight}\n")
    with pytest.raises(DeadpanError, match="line 2: sampling_weight"):
        LabelJoin(tmp_path / "labels.csv")


def find_bias(seed, label_probabilities, is_weighted):
    """The feed is 10% flagged and 5% uncertain. `label_probabilities` is by stratum, in that order."""
    rng = random.Random(seed)
    coverage = LabelCoverage()
    for stratum in rng.choices(range(3), (10, 5, 85), k=5_000):
        probability = label_probabilities[stratum]
        weight = (1 / probability if is_weighted else 1) if rng.random() < probability else None
        coverage.add({"sarcastic": stratum == 0, "uncertain": stratum == 1}, 1, weight)
    return coverage.find_selection_bias()


@pytest.mark.parametrize("seed", range(10))
def test_selection_bias_is_found_only_in_labels_that_do_not_represent_the_feed(seed):
    assert find_bias(seed, (0.01, 0.01, 0.01), is_weighted=False) is None
    assert find_bias(seed, (0.2, 0.4, 0.02), is_weighted=True) is None
    assert "are flagged" in find_bias(seed, (0.2, 0.4, 0.02), is_weighted=False)
    assert "are flagged" in find_bias(seed, (0.2, 0.4, 0), is_weighted=True)
    assert find_bias(seed, (0.2, 0, 0), is_weighted=False) == "every labelled post is flagged"
