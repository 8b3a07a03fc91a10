"""Builders of the pipeline's stage values, for tests that need no model."""

from deadpan.pipeline.candidates import CandidateBuilder
from deadpan.pipeline.decision import DecisionRule
from deadpan.pipeline.policy import ThresholdPolicy
from deadpan.pipeline.types import Candidate, Frame, MediaItem, Prediction
from deadpan.preprocessing.language import LanguageCheck
from deadpan.preprocessing.text import prepare_text
from deadpan.schemas.emotions import EMOTIONS
from deadpan.schemas.manifest import DecisionConfig
from deadpan.schemas.post import Post
from deadpan.schemas.record import Record
from deadpan.settings import DecisionSettings

ENGLISH_TEXT = "what a day"


def create_record(topic="posts", **fields):
    return Record({"topic": topic, "partition": 0, "offset": 0}, Post(**{"id": "1", **fields}))


def create_post(**fields):
    return CandidateBuilder({}, split_long_texts=False).prepare_post(create_record(**fields))


def create_frame(ocr_text="", is_video=False):
    return Frame(b"", ocr_text, is_video, 0, MediaItem(b"", None))


def create_logits(**logits):
    return [logits.get(emotion, 0.0) for emotion in EMOTIONS]


def create_prediction(log_likelihood_ratio=0.0, text=ENGLISH_TEXT, post_index=0, logit_penalty=0.0, **fields):
    prepared = prepare_text(text, {})
    candidate = Candidate(prepared, prepared.model_input, logit_penalty=logit_penalty)
    logits = create_logits(joy=3.0, anger=1.0)
    return Prediction(post_index, candidate, log_likelihood_ratio, logits, logits, **fields)


def create_decision_rule(**settings):
    """Return a rule whose logit threshold is 0 unless `settings` change it."""
    config = DecisionConfig(base_rate=0.5, threshold=0.5, uncertain_margin=1.0)
    policy = ThresholdPolicy(config, DecisionSettings(**settings), "model", "abcdef0123")
    return DecisionRule(config, policy, LanguageCheck(["en"], ENGLISH_TEXT.split()))
