"""A broken image model costs only media."""

import pytest
from tests.support.media import create_image_bytes, create_inline_media
from tests.support.repositories import link_repository, list_skipped

from deadpan import OutageError, Scorer
from deadpan.pipeline import media_health

POST = {"id": 1, "text": "what a day", "media": [create_inline_media(create_image_bytes())]}


@pytest.mark.parametrize("suffix", ["_ocr", "_fusion", "_vision"])
def test_media_is_skipped_until_the_image_model_returns(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(media_health, "COOLDOWN_SECONDS", 0)
    with Scorer(link_repository(tmp_path, suffix)) as scorer:
        with_media, text_only = scorer.score_many([POST, POST["text"]])
        assert list_skipped(with_media) == [("media[0]", "image_model_unavailable", True)]
        assert with_media["sarcasm"] == text_only["sarcasm"]
        link_repository(tmp_path, tuple(graph.name for graph in tmp_path.iterdir()))
        assert scorer.score(POST)["used"] == ["text", "image"]


def test_missing_describer_skips_only_the_description(tmp_path):
    with Scorer(link_repository(tmp_path, "_describer"), descriptions="always") as scorer:
        verdict = scorer.score(POST)
    assert verdict["used"] == ["text", "image"]
    assert list_skipped(verdict) == [("description", "image_model_unavailable", True)]


def test_triton_without_image_models_scores_text_and_its_outage_skips_nothing(stack, start_triton, tmp_path):
    triton = start_triton(stack, link_repository(tmp_path, ("_ocr", "_describer", "_image", "_paired_text")))
    with Scorer(triton=triton.address) as scorer, Scorer(triton=triton.address) as other_scorer:
        verdict = scorer.score(POST)
        assert list_skipped(verdict) == [("media[0]", "image_model_unavailable", True)]
        assert triton.address not in str(verdict)
        triton.kill()
        with pytest.raises(OutageError):
            other_scorer.score(POST)
