import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.inference.readers import load_reader
from deadpan.inference.readers.speech import Hypothesis, count_repeated_tokens, select_words
from deadpan_training.export.readers import plan_speech_part


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" [Music]", ""),
        (" (upbeat music) *sighs* ♪ la la ♪", ""),
        (" ...", ""),
        (" [laughter] A well-made point. (applause", "A well-made point."),
        (" - Really? >> Really.", "Really? Really."),
        (" 太好了", "太好了"),
    ],
)
def test_annotations_are_removed(text, expected):
    assert select_words(Hypothesis(text, -0.3, 0.1, is_complete=True)) == expected


@pytest.mark.parametrize(
    ("mean_log_probability", "no_speech_probability", "is_complete", "is_kept"),
    [
        (-0.7, 0.8, True, False),
        (-1.8, 0, True, False),
        (-0.3, 0.5, False, False),
        (-0.3, 0.5, True, True),
        (-0.3, 0.1, False, True),
    ],
)
def test_probable_hallucination_is_dropped(mean_log_probability, no_speech_probability, is_complete, is_kept):
    assert (
        bool(select_words(Hypothesis("Thank you.", mean_log_probability, no_speech_probability, is_complete)))
        == is_kept
    )


@given(st.integers(0, 20), st.integers(1, 30))
def test_repetition_loop_is_cut_after_its_first_period(prefix_length, period):
    token_ids = list(range(100, 100 + prefix_length))
    while not (repeated_count := count_repeated_tokens(token_ids)):
        token_ids.append((len(token_ids) - prefix_length) % period)
        assert len(token_ids) <= prefix_length + max(4 * period, 20)
    assert len(token_ids) - prefix_length > 3 * period
    assert token_ids[prefix_length:-repeated_count] == list(range(period))


def test_model_is_not_needed_until_the_first_call(tmp_path):
    plan_speech_part("tiny", str(tmp_path), on_gpu=False).write(tmp_path)
    reader = load_reader("speech", tmp_path)
    with pytest.raises(OSError):
        reader([0] * 16_000)
