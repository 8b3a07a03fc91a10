import json
import time
from datetime import UTC, datetime

import pytest
from tests.support.commands import parse_json_lines, run_deadpan
from tests.support.streams import generate_posts
from tests.support.tiny import generate_labelled_posts

from deadpan.stack.kafka import create_topics


def run_replay(streams, **options):
    connection = {name: streams.options[name] for name in ("brokers", "input", "output", "triton")}
    return json.loads(run_deadpan("replay", json=True, **connection | options).stdout)


def test_replay_compares_without_changing_live_topics_or_offsets(streams, tmp_path):
    streams.send([*generate_labelled_posts(120, 5), (b"bad", b"{")], transactional_id=streams.group)
    worker = streams.start_worker()
    streams.wait_until_drained()
    worker.stop()
    streams.send(generate_posts(10))
    before = (streams.fetch_offsets(), streams.read_json("output"), streams.read_json("dead_letters"))
    create_topics(streams.brokers, [shadow := f"{streams.group}-shadow"])

    files = {"to_file": tmp_path / "verdicts.jsonl", "report": tmp_path / "report.html"}
    result = run_replay(streams, against_topic=streams.topics["output"], to_topic=shadow, threshold=0.9, **files)
    assert result["outcomes"] == {"scored": 130, "rejected": 1}
    assert result["sarcasm"]["posts"] == 120 and result["sarcasm"]["roc_auc"]["value"] > 0.9
    comparison = result["comparison"]
    assert (comparison["paired"], comparison["unpaired"]) == (120, 10) and comparison["disagreements"]
    assert comparison["differences"]["flag_rate"]["high"] < 0
    assert comparison["differences"]["roc_auc"]["value"] == pytest.approx(0, abs=0.002)
    assert len(parse_json_lines(files["to_file"].read_text())) == 131 and len(streams.read_json(shadow)) == 130
    assert "Against tiny@" in files["report"].read_text()
    assert before == (streams.fetch_offsets(), streams.read_json("output"), streams.read_json("dead_letters"))
    live = {"brokers": streams.brokers, **{name: streams.topics[name] for name in ("input", "output")}}
    assert "live use" in run_deadpan("replay", status=1, to_topic=live["output"], **live).stderr


def test_replay_takes_a_range_and_labels_from_a_file(open_streams, tmp_path):
    streams = open_streams(partitions=1)
    assert run_replay(streams)["outcomes"] == {}
    streams.send(generate_posts(10, 1))
    time.sleep(0.01)
    middle = datetime.now(UTC).isoformat()
    streams.send(generate_posts(20, 2))
    unlabelled = run_replay(streams, start="0:3", end=middle)
    assert (unlabelled["scored"], sum(unlabelled["score_histogram"]), unlabelled["sarcasm"]) == (7, 7, None)
    (tmp_path / "labels.csv").write_text("ID,Sarcastic\n2-0,yes\n2-1,no\n2-19,no\n")
    labelled = run_replay(streams, start=middle, end=25, labels=tmp_path / "labels.csv")
    assert (labelled["scored"], labelled["sarcasm"]["posts"]) == (15, 2)


@pytest.mark.parametrize("parent_lookup", [True, None])
def test_replay_leaves_live_parent_entries(open_streams, redis_url, parent_lookup):
    streams = open_streams(partitions=1, redis=redis_url)
    parent = {"id": "parent", "text": "the bus is late"}
    streams.send([parent, {"id": "parent", "deleted": True}, parent])
    streams.start_worker(parent_lookup=True)
    streams.wait_until_drained()
    outcomes = run_replay(streams, redis=redis_url, parent_lookup=parent_lookup, end=2)["outcomes"]
    assert outcomes == {"deleted_later": 1, "deleted": 1}
    streams.send([{"id": "reply", "text": "lovely", "parent_id": "parent"}])
    assert streams.wait_until_drained()[0][-1]["used"] == ["text", "context"]


def test_replay_joins_labels_to_the_right_revision_and_reports_the_rest(open_streams, tmp_path):
    streams = open_streams(partitions=1)
    posts = [{"id": name, "text": f"I hate the {name}"} for name in ("edited", "deleted", "disputed", "plain")]
    streams.send([*posts, {"id": "edited", "text": "a new text"}, {"id": "deleted", "deleted": True}])
    labels = tmp_path / "labels.csv"
    labels.write_text("id,sarcastic\nedited,no\ndeleted,yes\ndisputed,yes\ndisputed,no\nplain,no\nabsent,yes\n")
    connection = {name: streams.options[name] for name in ("brokers", "input", "triton")}
    run = run_deadpan("replay", json=True, labels=labels, **connection)
    result = json.loads(run.stdout)
    assert result["outcomes"] == {"scored": 4, "deleted_later": 1, "deleted": 1}
    assert (result["sarcasm"]["posts"], result["sarcasm"]["sarcastic"]) == (2, 0)
    assert result["label_rows"] == {"joined": 2, "conflicting": 2, "edited": 0, "deleted": 1, "unknown": 1}
    assert "same post: 2 (lines 4, 5)" in run.stderr and "not in the input: 1 (lines 7)" in run.stderr
    labels.write_text("id,sarcastic\nabsent,yes\n")
    assert "no row labels a post" in run_deadpan("replay", status=1, labels=labels, **connection).stderr


def test_a_model_agrees_with_its_own_verdicts_on_tagged_posts(streams):
    streams.send([{"id": str(n), "text": f"I hate the bus {n} /s", "labels": {"sarcastic": True}} for n in range(5)])
    streams.start_worker()
    streams.wait_until_drained()
    result = run_replay(streams, against_topic=streams.topics["output"])
    assert (result["comparison"]["paired"], result["comparison"]["disagreeing"]) == (5, 0)
    assert result["sarcasm"]["recall"]["value"] == 0
