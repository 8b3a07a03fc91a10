import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.commands import run_deadpan
from tests.support.review import fill_in_labels, generate_feed, read_table
from tests.support.tiny import write_lines

from deadpan.files.reader import read_records
from deadpan.operations.sample import SampledPost, StratifiedSampler, write_sample
from deadpan.schemas.post import Post


def draw_sample(strata, size, seed=0):
    sampler = StratifiedSampler(size, seed)
    for index, stratum in enumerate(strata):
        sampler.add(Post(id=index), {"sarcasm": {"sarcastic": stratum == "flagged", "uncertain": stratum != "random"}})
    return sampler.draw()


@given(st.lists(st.sampled_from(["flagged", "uncertain", "random"]), max_size=60), st.integers(3, 40))
def test_weights_of_each_stratum_sum_to_its_size(strata, size):
    sample = draw_sample(strata, size)
    assert len({item.post.id for item in sample}) == len(sample) == min(size, len(strata))
    for stratum, count in Counter(strata).items():
        assert sum(item.weight for item in sample if item.stratum == stratum) == pytest.approx(count)


def test_every_post_is_equally_likely():
    counts = Counter(item.post.id for seed in range(1_000) for item in draw_sample(["random"] * 10, 3, seed))
    assert all(240 < counts[str(index)] < 360 for index in range(10))


def test_sample_is_text_in_a_spreadsheet_and_reads_back_unchanged(tmp_path):
    post = Post(id="1" * 19, text='=HYPERLINK("x")\n"a",b', context=["é", "@b"], meta={"=f": {"g": "+1"}, "text": "t"})
    write_sample([SampledPost(post, "random", 2.5)], tmp_path / "sample.csv")
    (row,) = read_table(tmp_path / "sample.csv")
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in [*row, *row.values()])
    (record,) = read_records(tmp_path / "sample.csv")
    assert (record.content.id, record.content.text, record.content.context) == (post.id, post.text, post.context)
    assert record.content.meta == {"stratum": "random", "sampling_weight": "2.5", "meta.=f.g": "+1", "meta.text": "t"}


def test_weighted_labels_estimate_the_feed_and_flagged_labels_give_only_precision(open_streams, tmp_path):
    streams = open_streams(partitions=1)
    posts, labels = generate_feed(900, 3)
    streams.send([{"id": "gone", "text": "I hate it"}, {"id": "gone", "deleted": True}, *posts])
    model = {"triton": streams.options["triton"], "threshold": 0.6}
    topic = {"brokers": streams.brokers, "input": streams.topics["input"], **model}
    sample = tmp_path / "sample.csv"
    run_deadpan("sample", out=sample, size=300, **topic)
    assert sum(float(row["sampling_weight"]) for row in read_table(sample)) == pytest.approx(900, abs=0.1)
    assert "exists" in run_deadpan("sample", out=sample, status=1, **topic).stderr

    def evaluate(*arguments, **options):
        return json.loads(run_deadpan(*arguments, json=True, **options).stdout)

    labelled = [post | {"labels": {"sarcastic": labels[post["id"]]}} for post in posts]
    expected = evaluate("evaluate", write_lines(tmp_path / "all.jsonl", labelled), **model)
    fill_in_labels(sample, labels)
    for result in (evaluate("evaluate", sample, **model), evaluate("replay", labels=sample, **topic)):
        recall = result["sarcasm"]["recall"]
        assert result["weighted"] and recall["low"] < expected["sarcasm"]["recall"]["value"] < recall["high"]
        assert result["flag_rate"] == pytest.approx(expected["flag_rate"], abs=1e-3)

    fill_in_labels(sample, labels, ["flagged"])
    result = evaluate("replay", labels=sample, report=tmp_path / "report.html", **topic)
    assert result["sarcasm"]["precision"]["value"] > 0.5 and result["curves"] is None
    assert result["sarcasm"]["recall"]["value"] is result["slices"]["language"]["en"]["sarcasm"]["f1"]["value"] is None
    assert "every labelled post is flagged" in (tmp_path / "report.html").read_text()
    assert "not a sample" in run_deadpan("evaluate", sample, write_policy=tmp_path / "p", status=1, **model).stderr
