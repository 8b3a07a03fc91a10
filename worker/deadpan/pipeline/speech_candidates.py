"""The candidates of a post whose media has speech."""

from dataclasses import replace

from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.types import Candidate, PostMedia, PreparedPost

# The highest-scoring candidate wins, so without a penalty any speech under a caption would add false positives.
_SPEECH_LOGIT_PENALTY = 0.5
# A longer caption fills a window of its own, and would only be encoded twice.
_MAX_JOINED_CAPTION_CHARACTERS = 500


def build_candidates_with_speech(
    builder: CandidateBuilder, post: PreparedPost, media: PostMedia, is_ranked: bool
) -> list[Candidate]:
    """Return the candidates of the caption followed by the transcript, as if it had been typed.

    If `is_ranked`, meaning that the model has a sarcasm score to choose by, the candidates without the transcript
    compete with them, because long speech would dilute a caption.
    """
    is_joined = len(post.text.normalized) <= _MAX_JOINED_CAPTION_CHARACTERS
    spoken_post = post.post.model_copy(update={"text": f"{post.text.normalized * is_joined} {media.transcript}"})
    text = builder.prepare_post(replace(post.record, content=spoken_post)).text
    text = text._replace(has_sarcasm_tag=post.text.has_sarcasm_tag)
    penalty = _SPEECH_LOGIT_PENALTY if post.text.model_input else 0.0
    spoken = [
        candidate._replace(has_speech=True, logit_penalty=candidate.logit_penalty + penalty)
        for candidate in builder.build_candidates(post._replace(text=text), media.frames)
    ]
    written = builder.build_candidates(post, media.frames) if is_ranked or not is_joined else []
    return [candidate for candidate in written if candidate.text.model_input] + spoken
