"""How a post's context messages reach the model, for both training and serving."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from deadpan.preprocessing.text import prepare_text
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.arrays import Array

CONTEXT_WEIGHTS = (2.0, 1.0)
"""The pooling weights of the parent and the grandparent."""
CONTEXT_DEPTH = len(CONTEXT_WEIGHTS)
MAX_PARENT_CHARACTERS = 400
"""How much of the parent a model with joint context reads."""


def prepare_context(messages: Sequence[str | None], emoji_meanings: Mapping[str, str]) -> tuple[str, ...]:
    """Return the model inputs of the last CONTEXT_DEPTH non-empty `messages`, parent first."""
    if not messages:
        return ()
    model_inputs = (prepare_text(message, emoji_meanings).model_input for message in reversed(messages) if message)
    return tuple(itertools.islice(filter(None, model_inputs), CONTEXT_DEPTH))


def build_encoder_inputs(text: str, messages: Sequence[str], joint_context: bool) -> list[EncoderInput]:
    """Return the post's encoder input, followed by those of the context messages that are pooled.

    With `joint_context`, the parent is part of the post's input and nothing is pooled.
    """
    if joint_context and messages:
        return [EncoderInput(text, messages[0][:MAX_PARENT_CHARACTERS])]
    return [EncoderInput(text), *map(EncoderInput, messages)]


def pool_context(rows: Array) -> Array:
    """Return the weighted mean of `rows`, which has one row per context message, parent first."""
    weights = np.array(CONTEXT_WEIGHTS[: len(rows)])
    mean: Array = weights / weights.sum() @ rows
    return mean
