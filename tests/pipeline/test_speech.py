"""The default model's speech path, with the real Whisper."""

import re

import numpy as np
import pytest
from tests.support.audio import SPOKEN_TEXTS, create_music, create_noise, create_silence, encode_audio, load_speech
from tests.support.media import create_inline_media, create_video_bytes, draw_scene
from tests.support.repositories import link_repository, list_skipped

from deadpan import OutageError, Scorer
from deadpan.bootstrap import open_pipeline
from deadpan.media import decoder
from deadpan.media.limits import MAX_AUDIO_SECONDS
from deadpan.pipeline import media_health
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record
from deadpan.settings import ScoringSettings

SARCASTIC = load_speech("sarcastic")
SINCERE = load_speech("sincere")


def create_audio_item(*parts):
    return create_inline_media(encode_audio(np.concatenate(parts), "flac", "flac"))


def create_video_item(samples):
    return create_inline_media(encode_audio(samples, "mp4", "aac", draw_scene(1)))


def list_words(text):
    return re.findall(r"\w+", text.lower())


@pytest.fixture(scope="module")
def explaining_scorer():
    with Scorer(explain=True) as scorer:
        yield scorer


def test_video_is_scored_by_its_speech_which_stays_out_of_the_verdict(scorer):
    sarcastic, sincere = scorer.score_many({"media": [create_video_item(samples)]} for samples in (SARCASTIC, SINCERE))
    assert sarcastic["sarcasm"]["sarcastic"] and not sincere["sarcasm"]["sarcastic"]
    assert "speech" in sarcastic["used"] and "image" in sarcastic["used"] and sarcastic["skipped"] == []
    assert "boiler" not in str(sarcastic) and sarcastic["lang"] == "en"
    assert "speech" in sarcastic["evidence"]["summary"]


def test_audio_file_scores_as_its_transcript_would(explaining_scorer):
    spoken = explaining_scorer.score({"media": [create_audio_item(SARCASTIC)]})
    transcript = spoken["evidence"]["transcript"]
    assert list_words(transcript) == list_words(SPOKEN_TEXTS["sarcastic"])
    assert spoken["used"] == ["speech"] and spoken["skipped"] == []
    assert spoken["sarcasm"] == explaining_scorer.score(transcript)["sarcasm"]


def test_either_the_caption_or_the_speech_flags_a_post(scorer):
    posts = [
        {"text": "from this morning", "media": [create_audio_item(SARCASTIC)]},
        {"text": SPOKEN_TEXTS["sarcastic"], "media": [create_audio_item(SINCERE)]},
        {"text": "from this morning /s", "media": [create_audio_item(SINCERE)]},
        {"text": "from this morning", "media": [create_audio_item(SINCERE)]},
    ]
    verdicts = list(scorer.score_many(posts))
    assert [verdict["sarcasm"]["sarcastic"] for verdict in verdicts] == [True, True, True, False]
    assert all(verdict["used"] == ["text", "speech"] for verdict in verdicts)


@pytest.mark.parametrize(
    "samples", [create_silence(3), create_noise(3, 50), create_noise(3, 4_000), create_music(3, 0), create_music(8, 1)]
)
def test_audio_without_speech_gives_no_words(scorer, samples):
    captioned, bare = scorer.score_many({"text": text, "media": [create_audio_item(samples)]} for text in ("hi", ""))
    assert captioned["sarcasm"] == scorer.score("hi")["sarcasm"] and captioned["used"] == ["text"]
    assert bare["status"] == "not_assessed" and list_skipped(bare) == [("media[0].audio", "no_speech", False)]


def test_speech_over_music_is_transcribed(explaining_scorer):
    samples = SARCASTIC // 2 + create_music(10, 2)[: len(SARCASTIC)] // 4
    assert "cold showers" in explaining_scorer.score({"media": [create_audio_item(samples)]})["evidence"]["transcript"]


def test_speech_is_read_up_to_the_duration_limit(explaining_scorer):
    item = create_audio_item(create_silence(MAX_AUDIO_SECONDS - 8), SINCERE, create_silence(8), SARCASTIC)
    verdict = explaining_scorer.score({"media": [create_audio_item(create_silence(1)), item]})
    assert list_words(verdict["evidence"]["transcript"]) == list_words(SPOKEN_TEXTS["sincere"])
    assert list_skipped(verdict) == [("media[0].audio", "no_speech", False), ("media[1].audio", "truncated", False)]


def test_damaged_audio_file_is_skipped(scorer):
    verdict = scorer.score({"text": "hi", "media": [create_inline_media(b"OggS and nothing else")]})
    assert list_skipped(verdict) == [("media[0]", "undecodable", False)]


def test_triton_matches_in_process_and_caches_by_content(explaining_scorer, default_triton, redis_url, monkeypatch):
    item = create_audio_item(SARCASTIC)
    expected = explaining_scorer.score({"media": [item]})["evidence"]["transcript"]
    settings = {"triton": default_triton, "redis": redis_url, "explain": True, "triton_timeout": 300}
    with Scorer(**settings) as served:
        assert served.score({"media": [item]})["evidence"]["transcript"] == expected
    monkeypatch.setattr(decoder, "COMMAND", ("false",))
    with Scorer(**settings) as served:
        same_content = {"url": "data:audio/flac;base64," + item["data"]}
        assert served.score({"text": "again", "media": [same_content]})["evidence"]["transcript"] == expected


def test_speech_off_skips_only_the_audio():
    with Scorer(speech="off") as scorer:
        verdict = scorer.score({"text": "hi", "media": [create_video_item(SARCASTIC)]})
    assert "image" in verdict["used"] and "speech" not in verdict["used"]
    assert list_skipped(verdict) == [("media[0].audio", "speech_off", True)]


def test_audio_is_skipped_until_the_speech_model_returns(tmp_path, monkeypatch):
    monkeypatch.setattr(media_health, "COOLDOWN_SECONDS", 0)
    post = {"media": [create_video_item(SARCASTIC)]}
    with Scorer(link_repository(tmp_path, "_speech")) as scorer:
        verdict = scorer.score(post)
        assert "image" in verdict["used"]
        assert list_skipped(verdict) == [("media[0].audio", "speech_model_unavailable", True)]
        link_repository(tmp_path, tuple(graph.name for graph in tmp_path.iterdir()))
        assert "speech" in scorer.score(post)["used"]


def test_triton_outage_skips_no_audio(stack, start_triton, tmp_path):
    triton = start_triton(stack, link_repository(tmp_path, ("_ocr", "_describer", "_image", "_paired_text")))
    with Scorer(triton=triton.address) as scorer:
        triton.kill()
        with pytest.raises(OutageError):
            scorer.score({"media": [create_audio_item(SINCERE)]})


def test_items_without_sound_never_load_the_speech_model(tmp_path):
    """The repository lacks the model, so a call to it would add `speech_model_unavailable`."""
    items = [create_inline_media(create_video_bytes([draw_scene(1)])), create_video_item(create_silence(1))]
    with Scorer(link_repository(tmp_path, "_speech")) as scorer:
        assert list_skipped(scorer.score({"media": items})) == [("media[1].audio", "no_speech", False)]


@pytest.mark.parametrize(("speech", "is_charged"), [("on", True), ("off", False)])
async def test_video_is_charged_for_transcription(speech, is_charged):
    async with open_pipeline(ScoringSettings.from_options({"speech": speech})) as pipeline:
        image_cost, video_cost = (
            pipeline.estimate_cost(Record({}, Post(id="1", media=[{"url": f"https://example.org/a.{extension}"}])))
            for extension in ("jpg", "mp4")
        )
    assert (video_cost > 2 * image_cost) if is_charged else (video_cost == image_cost)
