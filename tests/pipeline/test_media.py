"""The default model's media path, with the real image models."""

import sys

import pytest
from tests.support.commands import run_deadpan
from tests.support.media import (
    create_image_bytes,
    create_inline_media,
    create_video_bytes,
    draw_scene,
    draw_screenshot,
    encode_image,
)

from deadpan import Scorer
from deadpan.media import decoder
from deadpan.media.limits import MAX_ITEMS

SARCASTIC = "Oh wonderful, the boiler broke again. I just love cold showers"
SINCERE = "Thank you so much for helping me move, I really appreciate it"


def create_screenshot_item(text, seed=0):
    return create_inline_media(encode_image(draw_screenshot(text, seed)))


def get_probability(verdict):
    return verdict["sarcasm"]["probability"]


def test_screenshot_is_scored_by_its_text_which_stays_out_of_the_verdict(scorer):
    sarcastic, sincere = scorer.score_many(
        [{"media": [create_screenshot_item(SARCASTIC)]}, {"media": [create_screenshot_item(SINCERE, 1)]}]
    )
    assert sarcastic["sarcasm"]["sarcastic"] and not sincere["sarcasm"]["sarcastic"]
    assert sarcastic["used"] == ["image", "image_text"] and "boiler" not in str(sarcastic)
    evidence = sarcastic["evidence"]
    assert set(evidence["discrepancy"]) == {"semantic", "sentiment", "fidelity"}
    assert all(0 <= value <= 1 for value in evidence["discrepancy"].values())
    assert sum(evidence["modality_weights"].values()) == pytest.approx(1)
    assert evidence["summary"].startswith("Sarcastic, judged by the words in the picture")


def test_unrelated_image_leaves_a_post_sincere(scorer):
    with_image = scorer.score({"text": SINCERE, "media": [create_inline_media(encode_image(draw_scene(1)))]})
    assert get_probability(with_image) < with_image["sarcasm"]["threshold"] / 3


def test_long_ocr_text_does_not_dilute_the_caption(scorer):
    notice = create_screenshot_item(
        "Opening hours are nine to five on weekdays. Please keep this door closed and use the side entrance."
    )
    assert (
        get_probability(scorer.score({"text": SARCASTIC, "media": [notice]}))
        > get_probability(scorer.score(SARCASTIC)) - 0.1
    )


def test_each_item_is_read_and_an_invalid_one_is_skipped(scorer):
    plain = create_inline_media(create_image_bytes())
    media = [create_inline_media(b"not an image"), *[plain] * (MAX_ITEMS - 2), create_screenshot_item(SARCASTIC), plain]
    verdict = scorer.score({"media": media})
    assert verdict["sarcasm"]["sarcastic"]
    assert [(part["part"], part["code"]) for part in verdict["skipped"]] == [
        ("media[0]", "unsupported_format"),
        (f"media[{MAX_ITEMS}]", "too_many"),
    ]
    assert scorer.score({"media": media[:1]})["status"] == "not_assessed"


def test_text_late_in_a_video_is_read(scorer):
    card = draw_screenshot(SARCASTIC)
    verdict = scorer.score({"media": [create_inline_media(create_video_bytes([draw_scene(1, card.size), card]))]})
    assert verdict["sarcasm"]["sarcastic"] and "video" in verdict["used"]


def test_triton_matches_in_process_and_caches_explanations(scorer, default_triton, redis_url, monkeypatch):
    post = {"text": "my morning", "media": [create_screenshot_item(SARCASTIC)]}
    with Scorer(triton=default_triton, redis=redis_url) as served:
        assert get_probability(served.score(post)) == pytest.approx(get_probability(scorer.score(post)), abs=0.02)
    explain_settings = {"triton": default_triton, "redis": redis_url, "explain": True, "triton_timeout": 300}
    with Scorer(**explain_settings) as served:
        first = served.score(post)
    assert "boiler broke" in first["evidence"]["image_text"] and len(first["evidence"]["description"].split()) > 2
    assert "description" in first["used"]
    monkeypatch.setattr(decoder, "COMMAND", ("false",))
    with Scorer(**explain_settings) as served:
        assert served.score(post)["evidence"] == first["evidence"]


def test_auto_describes_only_near_the_threshold(default_triton, redis_url):
    post, servers = (
        {"text": "my morning", "media": [create_screenshot_item(SARCASTIC)]},
        {"triton": default_triton, "redis": redis_url},
    )
    with Scorer(descriptions="auto", threshold=0.999, **servers) as far:
        undescribed = far.score(post)
    with Scorer(descriptions="auto", threshold=get_probability(undescribed), triton_timeout=300, **servers) as near:
        assert "description" in near.score(post)["used"] and "description" not in undescribed["used"]


@pytest.mark.parametrize("fault", ["os.abort()", "time.sleep(60)"])
def test_decoder_crash_or_hang_affects_one_post(default_triton, monkeypatch, fault):
    faulty = f"""
import os, time, deadpan.media.decoder_process as process
original = process.handle_request
process.handle_request = lambda content: {fault} if content == b"poison" else original(content)
process.main()"""
    monkeypatch.setattr(decoder, "COMMAND", (sys.executable, "-c", faulty))
    with Scorer(triton=default_triton, media_timeout=2) as scorer:
        bad, good = scorer.score_many(
            [{"text": "a", "media": [create_inline_media(c)]} for c in (b"poison", create_image_bytes())]
        )
    assert good["used"] == ["text", "image"]
    assert (bad.get("error") or bad["skipped"][0])["code"] == (
        "decoder_crashed" if "abort" in fault else "decode_timeout"
    )


def test_media_off_skips_every_item(default_triton):
    with Scorer(triton=default_triton, media="off") as scorer:
        verdict = scorer.score({"text": SINCERE, "media": [create_inline_media(create_image_bytes())]})
    assert verdict["used"] == ["text"] and verdict["skipped"][0]["code"] == "media_off"


def test_text_alone_builds_no_image_model_and_then_needs_no_network(tmp_path):
    run_deadpan("score", "-", stdin="hello\n", env={"DEADPAN_CACHE_DIR": str(tmp_path)})
    built = {config.parent.name for config in tmp_path.glob("**/config.pbtxt")}
    assert built == {"default_encoder", "default_head", "default_manifest"}
    offline = {"DEADPAN_CACHE_DIR": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    for model in ("default", next(tmp_path.glob("repositories/*"))):
        assert '"scored"' in run_deadpan("score", "-", stdin="hello\n", model=model, env=offline).stdout
