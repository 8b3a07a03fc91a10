"""The column layout of the logits that every text classifier and fusion head returns."""

from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.config.languages import MIN_LANGUAGE_COUNT

SARCASM = 0
FORMAT_1_CONTEXT = 1
"""In format-1 models, the logit that a reply to this text is sarcastic. It is no longer trained."""
EMOTION = slice(2, 2 + len(EMOTIONS))
SURFACE_EMOTION = slice(EMOTION.stop, EMOTION.stop + len(EMOTIONS))
LANGUAGE_START = SURFACE_EMOTION.stop
LOGIT_COUNT = LANGUAGE_START + MIN_LANGUAGE_COUNT
"""The columns that every output has. A member with more language classes appends them."""
