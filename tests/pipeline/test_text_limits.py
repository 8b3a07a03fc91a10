import pytest
from tests.support.pipeline_values import create_frame, create_post

from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.text_limits import MAX_INPUT_TOKENS, TextLimiter, limit_frame_candidates
from deadpan.pipeline.types import PostMedia


def limit_candidates(caption):
    media = PostMedia([create_frame(f"notice number {index} about opening hours") for index in range(80)])
    candidates = CandidateBuilder({}, split_long_texts=False).build_candidates(create_post(text=caption), media.frames)
    return candidates, *limit_frame_candidates(candidates, media)


def test_long_caption_is_not_encoded_again_for_every_frame():
    candidates, kept, media = limit_candidates("word " * 10_000)
    assert len({candidate.window for candidate in kept}) < 15 < len({candidate.window for candidate in candidates})
    assert [(part["part"], part["code"]) for part in media.skipped] == [("media", "truncated")]


def test_ordinary_caption_keeps_every_candidate():
    candidates, kept, media = limit_candidates("word " * 100)
    assert kept == candidates and not media.skipped


@pytest.mark.parametrize(("tokens_per_character", "is_truncated"), [(0.25, False), (1, True), (3, True)])
def test_limit_counts_tokens_rather_than_characters(tokens_per_character, is_truncated):
    limiter = TextLimiter(lambda texts: [int(len(text) * tokens_per_character) for text in texts])
    post = create_post(text="word " * 10_000, context=["a short parent"])
    limited = limiter.truncate_post(post)
    assert [part["part"] for part in limited.skipped] == ["text"] * is_truncated
    assert limited.context_messages == post.context_messages
    assert post.text.model_input.startswith(limited.text.model_input)
    if is_truncated:
        assert 0.9 * MAX_INPUT_TOKENS < len(limited.text.model_input) * tokens_per_character <= MAX_INPUT_TOKENS
