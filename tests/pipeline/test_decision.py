import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.pipeline_values import create_decision_rule, create_logits, create_prediction

from deadpan.pipeline.decision import average_window_emotions, select_prediction
from deadpan.pipeline.policy import OperatingPoint

JAPANESE_TEXT = "今日はとても良い天気ですね"


def decide_sarcasm(prediction, **settings):
    rule = create_decision_rule(**settings)
    (language,) = rule.language_check.assess([prediction.candidate.text.normalized], [None])
    return rule.decide_sarcasm(prediction, language.is_unsupported, rule.policy.default_point)


def test_probability_follows_bayes_rule():
    prediction = create_prediction(math.log(9))
    assert decide_sarcasm(prediction) == {"sarcastic": True, "probability": 0.9, "threshold": 0.5, "uncertain": False}
    assert decide_sarcasm(prediction, base_rate=0.01)["probability"] == round(9 / (9 + 99), 4)


def test_probability_equal_to_the_threshold_is_sarcastic():
    assert decide_sarcasm(create_prediction(math.log(9)), threshold=0.9)["sarcastic"]
    assert not decide_sarcasm(create_prediction(math.log(9)), threshold=0.9001)["sarcastic"]


@given(st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_logit_threshold_gives_the_threshold_probability(threshold, base_rate):
    prediction = create_prediction(OperatingPoint(threshold, base_rate).logit_threshold)
    sarcasm = decide_sarcasm(prediction, threshold=threshold, base_rate=base_rate)
    assert sarcasm["probability"] == pytest.approx(threshold, abs=1e-4)


@pytest.mark.parametrize(("logit", "expected"), [(1e6, 1.0), (-1e6, 0.0)])
def test_extreme_logit_does_not_overflow(logit, expected):
    assert decide_sarcasm(create_prediction(logit))["probability"] == expected


def test_logit_penalty_lowers_the_probability():
    assert decide_sarcasm(create_prediction(0.5, logit_penalty=0.5))["probability"] == 0.5


@pytest.mark.parametrize(("threshold", "expected"), [(0.5, 0.99), (0.999, 0.999)])
def test_sarcasm_tag_overrides_the_model_and_is_never_uncertain(threshold, expected):
    sarcasm = decide_sarcasm(create_prediction(-20, f"{JAPANESE_TEXT} /s"), threshold=threshold)
    assert sarcasm == {"sarcastic": True, "probability": expected, "threshold": threshold, "uncertain": False}


@pytest.mark.parametrize(
    ("prediction", "expected"),
    [
        (create_prediction(0.0, ""), "no_words"),
        (create_prediction(0.0, JAPANESE_TEXT), "unsupported_language"),
        (create_prediction(0.99), "near_threshold"),
        (create_prediction(-0.99), "near_threshold"),
        (create_prediction(1.0), None),
    ],
)
def test_uncertain_reason(prediction, expected):
    sarcasm = decide_sarcasm(prediction)
    assert (sarcasm["uncertain"], sarcasm.get("uncertain_reason")) == (expected is not None, expected)


def test_selection_prefers_text_then_a_tag_then_the_penalised_score():
    no_text = create_prediction(9, "")
    penalised = create_prediction(1.2, logit_penalty=0.5)
    plain = create_prediction(1.0)
    tagged = create_prediction(-9, "fine /s")
    assert select_prediction([no_text, penalised]) is penalised
    assert select_prediction([no_text, penalised, plain]) is plain
    assert select_prediction([no_text, plain, tagged]) is tagged


def test_borderline_excludes_decided_posts_and_unreachable_candidates():
    predictions = [
        create_prediction(0.5, post_index=0),
        create_prediction(-2.0, post_index=0),
        create_prediction(0.5, post_index=1),
        create_prediction(2.0, post_index=1),
        create_prediction(0.0, "fine /s", post_index=2),
        create_prediction(-0.5, post_index=3),
    ]
    assert create_decision_rule().select_borderline(predictions, max_shift=1.0) == [0, 5]


def test_emotion_is_the_softmax_of_the_logits():
    (emotion,) = create_decision_rule().decide_emotions([create_logits(fear=math.log(3))])
    assert (emotion["label"], emotion["probabilities"]["fear"], emotion["probabilities"]["joy"]) == ("fear", 0.3, 0.1)


def test_sarcasm_suppresses_joy_and_neutral():
    logits = create_logits(joy=5.0, neutral=1.5, anger=1.0)
    emotions = create_decision_rule().decide_emotions([logits, logits], [False, True])
    assert [emotion["label"] for emotion in emotions] == ["joy", "anger"]


def test_a_long_posts_emotion_is_the_mean_over_its_windows():
    first = create_prediction()
    second = first._replace(emotion_logits=create_logits(anger=5.0))
    other_text = create_prediction(text="words in the image")
    assert average_window_emotions(first, [first, second, other_text]).emotion_logits == create_logits(
        joy=1.5, anger=3.0
    )


@pytest.mark.parametrize(("text", "reason"), [("> what a day /s", "no_words"), ("wh4t 4 d4y", "unreadable")])
def test_text_that_is_not_the_writers_plain_words_is_uncertain(text, reason):
    sarcasm = decide_sarcasm(create_prediction(-5.0, text))
    assert (sarcasm["sarcastic"], sarcasm["uncertain_reason"]) == (False, reason)
