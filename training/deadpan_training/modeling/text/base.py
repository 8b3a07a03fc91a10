"""The base classes of text encoders and ensemble members."""

import functools
from collections.abc import Sequence

from torch import Tensor, nn

from deadpan.preprocessing.tokenization import EncoderInput, WindowTokenizer, create_tokenizer

# Loading a multilingual tokenizer takes seconds, and a teacher encodes hundreds of shards.
_create_cached_tokenizer = functools.lru_cache(maxsize=1)(create_tokenizer)


class TextEmbedder(nn.Module):
    """A text encoder, with the tokenizer and the input lengths that it takes."""

    encoder: nn.Module
    """Scriptable. Maps token ids [texts, length], padded with -1, to embeddings [texts, embedding_dim]."""
    embedding_dim: int
    padded_lengths: tuple[int, ...]
    """The ascending lengths that requests are padded to."""
    tokenizer_json: str | None = None
    """None for an encoder that reads UTF-8 bytes."""
    joint_context = False
    """Whether it reads a reply and its parent as one input."""

    @property
    def window_length(self) -> int:
        """The maximum number of ids in one row. A longer text is split into windows."""
        return self.padded_lengths[-1]

    def create_tokenizer(self) -> WindowTokenizer:
        return _create_cached_tokenizer(self.tokenizer_json, self.joint_context)

    def tokenize_first_windows(self, texts: Sequence[str]) -> list[Sequence[int]]:
        """Return the ids of each text's first window."""
        inputs = [EncoderInput(text) for text in texts]
        return [windows[0] for windows in self.create_tokenizer().encode_windows(inputs, self.window_length)]


class TextClassifier(TextEmbedder):
    """An ensemble member. The encoder and the head are exported separately, so that embeddings can be cached."""

    head: nn.Module
    """Scriptable. Maps embeddings to logits [texts, LOGIT_COUNT or more]."""
    segment_count = 1
    """The number of equal segments in an embedding, such as per-word hidden states."""
    batch_size_factor = 1
    """Multiplies the number of texts per request, for encoders that are cheap per text."""

    def forward(self, ids: Tensor) -> Tensor:
        logits: Tensor = self.head(self.encoder(ids))
        return logits

    def initialize_vocabulary(self, texts: list[str]) -> None:
        """Set the buffers that depend on the training texts. Called once, unless training starts from a model."""

    def update_derived_buffers(self) -> None:
        """Recompute the buffers that are derived from parameters. Call it after those are loaded or trained."""

    def load_pretrained_state(self) -> dict[str, Tensor]:
        """Return the pretrained weights by parameter name. A weights file stores the difference from them."""
        return {}
