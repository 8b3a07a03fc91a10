"""The limits on a post's text after preprocessing, which emoji meanings and NFKC can make many times longer."""

import bisect
import itertools
from collections.abc import Callable, Sequence

from deadpan.pipeline.types import Candidate, PostMedia, PreparedPost
from deadpan.schemas.verdict import create_skipped_part

MAX_INPUT_TOKENS = 20_000
"""It bounds the encoder's work. The longest valid text has about 13,000 in English."""
MAX_INPUT_CHARACTERS = 60_000
"""It bounds the tokenizer's work."""

_CHUNK_CHARACTERS = 500
_MAX_TOKENS_PER_CHARACTER = 4
_CHARACTERS_PER_FRAME = 6_000
_REASON = f"only the first {MAX_INPUT_TOKENS} tokens or {MAX_INPUT_CHARACTERS} characters after expansion were read"
_TEXT_TRUNCATED = create_skipped_part("text", "truncated", _REASON)
_CONTEXT_TRUNCATED = create_skipped_part("context", "truncated", _REASON)
_MEDIA_TRUNCATED = create_skipped_part("media", "truncated", "the text is too long to be read with every frame")


class TextLimiter:
    """`count_tokens` returns the model's token count of each text."""

    def __init__(self, count_tokens: Callable[[list[str]], list[int]]) -> None:
        self._count_tokens = count_tokens

    def truncate_post(self, post: PreparedPost) -> PreparedPost:
        """Return `post` with its text and each context message within the limits, and the cut parts in `skipped`."""
        parts = [post.text.model_input, post.text.quotation, *post.context_messages]
        if max(map(len, parts)) <= MAX_INPUT_TOKENS // _MAX_TOKENS_PER_CHARACTER:
            return post
        text, *context = map(self._truncate_text, parts)
        return post._replace(
            text=post.text._replace(model_input=text, quotation=context[0]),
            context_messages=tuple(context[1:]),
            skipped=[_TEXT_TRUNCATED] * (text != parts[0]) + [_CONTEXT_TRUNCATED] * (context != parts[1:]),
        )

    def _truncate_text(self, text: str) -> str:
        starts = range(0, min(len(text), MAX_INPUT_CHARACTERS), _CHUNK_CHARACTERS)
        token_counts = self._count_tokens([text[start : start + _CHUNK_CHARACTERS] for start in starts])
        return text[: _CHUNK_CHARACTERS * bisect.bisect([*itertools.accumulate(token_counts)], MAX_INPUT_TOKENS)]


def limit_frame_candidates(candidates: Sequence[Candidate], media: PostMedia) -> tuple[list[Candidate], PostMedia]:
    """Return the candidates within the post's budget, and `media` with a skipped part if any was cut.

    The text is encoded again with each frame's OCR text, so without a budget its cost would multiply.
    """
    remaining = 2 * MAX_INPUT_CHARACTERS + _CHARACTERS_PER_FRAME * len(media.frames)
    charged_windows: set[str] = set()
    kept = []
    for candidate in candidates:
        window = candidate.window[:MAX_INPUT_CHARACTERS]
        if window not in charged_windows and len(window) <= remaining:
            remaining -= len(window)
            charged_windows.add(window)
        if window in charged_windows:
            kept.append(candidate._replace(window=window))
    if kept != candidates:
        media = media._replace(skipped=[*media.skipped, _MEDIA_TRUNCATED])
    return kept, media
