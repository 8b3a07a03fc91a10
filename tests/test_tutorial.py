"""The tutorial's commands and the consumer's code, run as the docs give them."""

import asyncio
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from tools.generate import ROOT

from tests.support.commands import parse_json_lines
from tests.support.review import fill_in_labels, generate_feed
from tests.support.tiny import write_lines


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_tutorial_ends_with_a_better_model_under_a_policy(tiny_model, tmp_path):
    labels = {}
    for seed, name in enumerate(("feed.jsonl", "next-day.jsonl"), 20):
        posts, feed_labels = generate_feed(1_000, seed)
        write_lines(tmp_path / name, posts)
        labels |= feed_labels
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_block(script):
        environment = os.environ | {"PATH": path, "LIVE": str(tiny_model)}
        result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    model_choice, sample, *steps = find_code_blocks("tutorial.md", "sh")
    assert model_choice == "LIVE=default\n"
    run_block(sample)
    for name in ("train.csv", "test.csv"):
        fill_in_labels(tmp_path / name, labels)
    evaluation, training, comparison, rollout = map(run_block, steps)
    assert "meta.community: gaming" in evaluation and "Wrote ./ours" in training
    assert re.search(r"ROC-AUC +\+0\.\d+ \(\+", comparison)
    policy = tomllib.loads((tmp_path / "policy.toml").read_text())
    assert policy["model"] in rollout
    for verdict in parse_json_lines((tmp_path / "verdicts.jsonl").read_text()):
        assert verdict["model"] == policy["model"]
        assert verdict["sarcasm"]["threshold"] == policy["slices"][verdict["meta"]["community"]]["threshold"]


def test_documented_consumer_routes_edits_and_deletes(streams):
    texts = {"tagged": "I hate the bus /s", "edited": "I hate the bus /s", "deleted": "I hate the bus /s"}
    streams.send([{"id": post_id, "text": text} for post_id, text in texts.items()])
    streams.send([{"id": "edited", "text": "I hate the bus"}, {"id": "deleted", "deleted": True}])
    streams.start_worker()
    streams.wait_until_drained()
    message_count = len(streams.read_messages("output"))
    namespace = {}
    exec("".join(find_code_blocks("consuming.md", "python")), namespace)
    updates = asyncio.Queue()

    async def update_entry(*update):
        updates.put_nowait(update)

    async def collect_entries():
        task = asyncio.create_task(namespace["route_verdicts"](streams.brokers, streams.topics["output"], update_entry))
        received = [await asyncio.wait_for(updates.get(), 60) for _ in range(message_count)]
        task.cancel()
        return {post_id: (queue, verdict) for post_id, queue, verdict in received}

    entries = asyncio.run(collect_entries())
    assert {post_id: queue for post_id, (queue, _) in entries.items() if queue} == {"tagged": "priority"}
    assert namespace["quote_evidence"](texts["tagged"], entries["tagged"][1]) == ["I hate the bus"]
