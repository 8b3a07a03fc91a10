"""The Python API's async methods, and its access to local files."""

import asyncio
import gc
import json

import pytest
import torch

from deadpan import DeadpanError, RejectedError, Scorer
from deadpan.pipeline.pipeline import Pipeline
from tests.support.media import create_image_bytes
from tests.support.poison import POISON


async def test_async_calls_match_the_blocking_ones(tiny_repository, tiny_scorer):
    texts = [f"post number {index}" for index in range(40)]
    expected = [verdict["sarcasm"]["probability"] for verdict in tiny_scorer.score_many(texts)]
    async with await Scorer.open_async(tiny_repository) as scorer:
        for verdicts in (await asyncio.gather(*map(scorer.score_async, texts)), await scorer.score_many_async(texts)):
            assert [verdict["sarcasm"]["probability"] for verdict in verdicts] == pytest.approx(expected, abs=2e-3)
        assert await scorer.score_many_async([]) == []
        with pytest.raises(TypeError):
            await scorer.score_many_async("one post")
    with pytest.raises(DeadpanError, match="closed"):
        await scorer.score_async("too late")


async def test_failed_or_cancelled_call_does_not_affect_its_batch(tiny_scorer):
    posts = [{"id": index, "text": POISON if index == 5 else f"shared {index}"} for index in range(20)]
    calls = [asyncio.create_task(tiny_scorer.score_async(post)) for post in posts]
    await asyncio.sleep(0)
    calls[6].cancel()
    results = await asyncio.gather(*calls, return_exceptions=True)
    assert isinstance(results.pop(6), asyncio.CancelledError) and isinstance(results.pop(5), RejectedError)
    assert [verdict["post_id"] for verdict in results] == [str(index) for index in range(20) if index not in (5, 6)]


def test_media_path_is_read_only_when_allowed(scorer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.png").write_bytes(create_image_bytes())
    post = {"text": "look", "media": [{"path": "a.png"}]}
    (tmp_path / "posts.jsonl").write_text(json.dumps(post))

    def score_every_way(scorer):
        return [scorer.score(post), *scorer.score_many([post]), *scorer.score_file("posts.jsonl")]

    for verdict in score_every_way(scorer):
        (skipped,) = verdict["skipped"]
        assert skipped["code"] == "path_not_allowed" and "allow_media_paths" in skipped["reason"]
    with Scorer(allow_media_paths=True) as trusting:
        assert [verdict["used"] for verdict in score_every_way(trusting)] == [["text", "image"]] * 3
    with pytest.raises(DeadpanError, match="must be True or False"):
        Scorer(allow_media_paths="false")


def count_instances(*types):
    gc.collect()
    return sum(type(value) in types for value in gc.get_objects())


def test_closed_scorer_holds_neither_graphs_nor_its_pipeline(tiny_repository):
    types = (Pipeline, torch.jit.RecursiveScriptModule)
    count_before = count_instances(*types)
    with Scorer(tiny_repository) as scorer:
        scorer.score("I love waiting")
        assert count_instances(*types) > count_before
    assert count_instances(*types) == count_before
    with pytest.raises(DeadpanError, match="the scorer is closed"):
        list(scorer.score_many(["I love waiting"]))
