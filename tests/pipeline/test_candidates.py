import pytest
from tests.support.pipeline_values import create_frame, create_post

from deadpan.pipeline.candidates import CandidateBuilder

BUILDER = CandidateBuilder({}, split_long_texts=True)


def summarize_candidates(post, *ocr_texts):
    candidates = BUILDER.build_candidates(post, [create_frame(text) for text in ocr_texts])
    return [(item.window, item.is_image_text, item.logit_penalty) for item in candidates]


@pytest.mark.parametrize(
    ("caption", "ocr_texts", "expected"),
    [
        ("", [], []),
        ("my monday", [], [("my monday", False, 0)]),
        ("", [""], [("", False, 0)]),
        ("my monday", ["", ""], [("my monday", False, 0)] * 2),
        ("", ["best day ever"], [("best day ever", True, 0)]),
        ("my monday", ["MY MONDAY"], [("my monday", True, 0)]),
        ("my monday", ["road closed"], [("my monday road closed", False, 0.5), ("my monday", False, 0)]),
    ],
)
def test_candidates_of_a_caption_and_its_frames(caption, ocr_texts, expected):
    assert summarize_candidates(create_post(text=caption), *ocr_texts) == expected


def test_each_window_of_a_long_post_is_a_penalized_candidate():
    post = create_post(text=" ".join(f"The bus leaves at {hour} every day." for hour in range(40)))
    windows = BUILDER.build_candidates(post, [])
    assert len(windows) > 1 and " ".join(item.window for item in windows) == post.text.model_input
    assert all(item.logit_penalty > 0 and item.text == post.text for item in windows)
    [whole] = CandidateBuilder({}, split_long_texts=False).build_candidates(post, [])
    assert (whole.window, whole.logit_penalty) == (post.text.model_input, 0)


def test_deleted_post_has_no_candidate():
    assert summarize_candidates(create_post(text="my monday", deleted=True)) == []


def test_caption_tag_applies_to_the_candidate_with_ocr_text():
    candidates = BUILDER.build_candidates(create_post(text="my monday /s"), [create_frame("road closed")])
    assert [candidate.text.has_sarcasm_tag for candidate in candidates] == [True, True]


def test_context_is_the_last_two_non_empty_messages_parent_first():
    post = create_post(context=["root", "grandparent", None, "parent", " "])
    assert post.context_messages == ("parent", "grandparent")
