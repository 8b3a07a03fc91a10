"""What users rely on the shipped models for, on sentences that are not in the training data."""

import pytest

from deadpan import Scorer
from deadpan.samples import DEMO_POSTS
from deadpan_training.artifacts.model import SHIPPED_DIRECTORY
from tests.support.streams import generate_posts

SARCASTIC = [
    "Oh wonderful, the boiler broke again. I just love cold showers in January",
    "Thanks for replying three weeks later, super helpful 🙃",
    "Yeah, because shouting at the waiter always makes the food come faster",
    "Nothing like a fire alarm at 4am to make you feel well rested",
]
SINCERE = [
    "Thank you so much for helping me move, I really appreciate it",
    "Congratulations on the new baby! So happy for you both ❤️",
    "The meeting has been moved to room 4.",
    "I miss my grandmother so much today",
]


def get_sarcasm_flags(scorer, texts):
    return [verdict["sarcasm"]["sarcastic"] for verdict in scorer.score_many(texts)]


def test_unambiguous_posts_are_classified(scorer):
    assert get_sarcasm_flags(scorer, SARCASTIC + SINCERE) == [True] * 4 + [False] * 4
    assert [scorer.score(text)["emotion"]["label"] for text in SINCERE] == ["joy", "joy", "neutral", "sadness"]


def test_sarcastic_post_has_different_emotion_and_surface_emotion(scorer):
    verdict = scorer.score(SARCASTIC[0])
    assert verdict["surface_emotion"]["label"] == "joy" != verdict["emotion"]["label"]


def test_a_reply_is_read_with_its_parent(scorer):
    parents = ["He left his dog in a hot car", "He pulled a child out of the river"]
    verdicts = scorer.score_many({"text": "What a hero.", "context": [parent]} for parent in parents)
    after_bad_deed, after_good_deed = (verdict["sarcasm"]["probability"] for verdict in verdicts)
    assert after_bad_deed > after_good_deed + 0.05


def test_a_put_down_is_sarcastic_ridicule(scorer):
    verdict = scorer.score("Wow, you must be a real genius")
    assert (verdict["sarcasm"]["sarcastic"], verdict["emotion"]["label"]) == (True, "ridicule")


def test_negations_and_praise_of_a_group_are_sincere(scorer):
    assert get_sarcasm_flags(scorer, ["No problem at all", "Muslims make this country great"]) == [False, False]


@pytest.mark.parametrize(("emoji", "emotion"), [("😢", "sadness"), ("😡", "anger")])
def test_an_emoji_sets_the_emotion_of_a_neutral_sentence(scorer, emoji, emotion):
    assert scorer.score(f"The bus comes at five {emoji}")["emotion"]["label"] == emotion


def test_sarcasm_tag_overrides_the_model(scorer):
    assert get_sarcasm_flags(scorer, [f"{SINCERE[2]} /s", f"{SINCERE[2]} #sarcasm"]) == [True, True]


def test_only_unsupported_languages_are_marked(scorer):
    unsupported = ["Heute ist ein schöner Tag und wir gehen mit den Kindern zum Strand", "今日はとても良い天気ですね"]
    supported = ["ok", "lol same", "yaar aaj ka din bahut kharab tha", "aku lagi makan di rumah teman", "😂"]
    supported += ["Hoy hace un día precioso y vamos a la playa con los niños", "الطقس جميل اليوم وسنذهب إلى الشاطئ"]
    reasons = [verdict["sarcasm"].get("uncertain_reason") for verdict in scorer.score_many(unsupported + supported)]
    assert [reason == "unsupported_language" for reason in reasons] == [True] * 2 + [False] * 7


@pytest.mark.parametrize("text", ["cut \ud83d", "a\x00b", "مرحبا بالعالم", "😂😂😂", "word " * 2_000], ids=range(5))
def test_unusual_text_is_scored(scorer, text):
    assert 0 <= scorer.score(text)["sarcasm"]["probability"] <= 1


def test_probability_is_independent_of_the_batch(scorer):
    texts = [post["text"] for post in DEMO_POSTS + generate_posts(60, "batch")] + ["so long " * 100]
    batched = list(scorer.score_many(texts))
    with Scorer() as cold:
        for text, verdict in zip(texts, batched, strict=True):
            assert cold.score(text)["sarcasm"]["probability"] == pytest.approx(
                verdict["sarcasm"]["probability"], abs=0.02
            )


def test_shipped_weights_are_under_58_mb():
    assert sorted(directory.name for directory in SHIPPED_DIRECTORY.iterdir()) == ["default", "large"]
    assert sum(file.stat().st_size for file in SHIPPED_DIRECTORY.glob("*/*")) < 58_000_000
