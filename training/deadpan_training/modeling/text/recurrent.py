"""An LSTM, BiLSTM or GRU with binary style cues.

From "Deep Learning Multimodal Sarcasm Detection in Social Media Comments: The Role of Memes and Emojis". Where the
paper is ambiguous: a cue is 1 if the text repeats an emoji, has two consecutive marks of `!?.`, or has the same letter
three times in a row. An emoji is replaced by its meaning. A BiLSTM is one LSTM per direction.
"""

from pathlib import Path
from typing import get_args

import torch
from torch import Tensor, nn

from deadpan.errors import DeadpanError
from deadpan_training.config.members import Cue, RecurrentRecipe
from deadpan_training.modeling.logits import LOGIT_COUNT
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.hashing import flatten_bytes, hash_words

# Greater than any hash, so that the unused vocabulary entries sort last.
_UNUSED_HASH = 2**40


def compute_cue_flags(byte_values: Tensor, text_indices: Tensor, text_count: int) -> Tensor:
    """Return [text_count, 3] flags in the order of Cue. Texts begin and end with a space, so no run spans two."""
    # An emoji is four bytes from 0xF0, or three from 0xE2.
    repeats_4 = byte_values == byte_values.roll(-4)
    repeats_3 = byte_values == byte_values.roll(-3)
    long_emoji = (byte_values == 0xF0) & repeats_4 & repeats_4.roll(-1) & repeats_4.roll(-2) & repeats_4.roll(-3)
    short_emoji = (byte_values == 0xE2) & repeats_3 & repeats_3.roll(-1) & repeats_3.roll(-2)
    is_mark = (byte_values == 33) | (byte_values == 63) | (byte_values == 46)
    is_letter = (byte_values >= 97) & (byte_values <= 122)
    is_elongated = is_letter & (byte_values == byte_values.roll(1)) & (byte_values == byte_values.roll(2))
    matches = torch.stack([long_emoji | short_emoji, is_mark & is_mark.roll(1), is_elongated], 1).float()
    return matches.new_zeros([text_count, 3]).index_add_(0, text_indices, matches).clamp(max=1)


class RecurrentEncoder(nn.Module):
    """Returns the final hidden state and the cue flags, or with `word_states` each word's hidden state."""

    vocabulary_hashes: Tensor
    """Sorted. The word at index i has the id i + 1."""
    stop_word_hashes: Tensor
    cue_indices: Tensor

    def __init__(self, recipe: RecurrentRecipe) -> None:
        # Imported here, because the registry loads this module and scikit-learn is slow to import.
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        super().__init__()
        self.content_words_only = recipe.content_words_only
        self.word_states = recipe.word_states
        self.register_buffer("vocabulary_hashes", torch.full([recipe.vocabulary], _UNUSED_HASH))
        self.register_buffer("stop_word_hashes", _hash_word_list(sorted(ENGLISH_STOP_WORDS)), persistent=False)
        cue_indices = torch.tensor([get_args(Cue).index(cue) for cue in recipe.cues], dtype=torch.long)
        self.register_buffer("cue_indices", cue_indices, persistent=False)
        self.embedding = nn.Embedding(recipe.vocabulary + 1, recipe.embedding)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.dropout = nn.Dropout(recipe.dropout)
        rnn_class = nn.GRU if recipe.cell == "gru" else nn.LSTM
        direction_count = 2 if recipe.cell == "bilstm" else 1
        self.directions = nn.ModuleList(
            rnn_class(recipe.embedding, recipe.hidden, batch_first=True) for _ in range(direction_count)
        )

    def forward(self, ids: Tensor) -> Tensor:
        byte_values, text_indices = flatten_bytes(ids)
        word_ids, word_counts = self._encode_words(byte_values, text_indices, ids.size(0))
        positions = torch.arange(word_ids.size(1), device=ids.device)
        mask = positions < word_counts[:, None]
        last_positions = (word_counts - 1).clamp(min=0)
        rows = torch.arange(ids.size(0), device=ids.device)
        order = positions.expand_as(word_ids)
        word_states = []
        final_states = []
        for rnn in self.directions:
            outputs = rnn(self.dropout(self.embedding(word_ids.gather(1, order))))[0].float()
            word_states.append(outputs[rows[:, None], order] * mask[:, :, None])
            final_states.append(outputs[rows, last_positions])
            # The second direction reads each text in reverse.
            order = (last_positions[:, None] - positions).clamp(min=0)
        if self.word_states > 0:
            padding = [0, 0, 0, self.word_states - word_ids.size(1)]
            return nn.functional.pad(torch.cat(word_states, 2), padding).flatten(1)
        cue_flags = compute_cue_flags(byte_values, text_indices, ids.size(0))[:, self.cue_indices]
        return torch.cat([torch.cat(final_states, 1), cue_flags], 1)

    def extract_words(self, byte_values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the hash and the byte offset of each word, without emojis and, if configured, stop words."""
        hashes, starts = hash_words(byte_values, torch.zeros_like(byte_values))
        first_bytes = byte_values[starts]
        selected = (first_bytes != 0xF0) & (first_bytes != 0xE2)
        if self.content_words_only:
            is_word = (first_bytes >= 97) | ((first_bytes >= 48) & (first_bytes <= 57))
            is_hashtag = byte_values[starts - 1] == 35
            selected = selected & is_word & (~torch.isin(hashes, self.stop_word_hashes) | is_hashtag)
        return hashes[selected], starts[selected]

    def get_word_ids(self, hashes: Tensor) -> Tensor:
        """Return each word's row in the embedding table, which is zero for an unknown word."""
        indices = torch.searchsorted(self.vocabulary_hashes, hashes).clamp(max=self.vocabulary_hashes.size(0) - 1)
        return (indices + 1) * (self.vocabulary_hashes[indices] == hashes)

    def _encode_words(self, byte_values: Tensor, text_indices: Tensor, text_count: int) -> tuple[Tensor, Tensor]:
        """Return zero-padded word ids [text_count, length], and each text's word count."""
        hashes, starts = self.extract_words(byte_values)
        word_texts = text_indices[starts]
        word_counts = torch.bincount(word_texts, minlength=text_count)
        text_offsets = word_counts.cumsum(0) - word_counts
        positions = torch.arange(word_texts.size(0), device=word_texts.device) - text_offsets[word_texts]
        word_ids = word_texts.new_zeros([text_count, max(int(word_counts.max()), 1)])
        word_ids[word_texts, positions] = self.get_word_ids(hashes)
        return word_ids, word_counts


class SegmentMeanHead(nn.Module):
    """A linear classifier on the mean of an embedding's non-zero segments."""

    def __init__(self, segment_count: int, segment_dim: int) -> None:
        super().__init__()
        self.segment_count = segment_count
        self.classifier = nn.Linear(segment_dim, LOGIT_COUNT)

    def forward(self, embeddings: Tensor) -> Tensor:
        segments = embeddings.unflatten(1, [self.segment_count, -1])
        nonzero_counts = (segments != 0).any(2).sum(1, keepdim=True).clamp(min=1)
        logits: Tensor = self.classifier(segments.sum(1) / nonzero_counts)
        return logits


class RecurrentClassifier(TextClassifier):
    """A linear classifier on RecurrentEncoder."""

    encoder: RecurrentEncoder
    padded_lengths = (256, 1024)

    def __init__(self, recipe: RecurrentRecipe) -> None:
        super().__init__()
        self._recipe = recipe
        self.encoder = RecurrentEncoder(recipe)
        state_dim = recipe.hidden * len(self.encoder.directions)
        self.segment_count = recipe.word_states or 1
        self.embedding_dim = state_dim * self.segment_count if recipe.word_states else state_dim + len(recipe.cues)
        self.head = SegmentMeanHead(self.segment_count, self.embedding_dim // self.segment_count)

    @torch.no_grad()
    def initialize_vocabulary(self, texts: list[str]) -> None:
        """Words that occur once stay unknown, so that the unknown word's embedding is trained."""
        hashes, _ = self.encoder.extract_words(_join_as_bytes([text.lower() for text in texts]))
        distinct_hashes, counts = hashes.unique(return_counts=True)
        size = min(len(self.encoder.vocabulary_hashes), int((counts > 1).sum()))
        most_frequent = distinct_hashes[counts.argsort(descending=True, stable=True)[:size]]
        self.encoder.vocabulary_hashes[:size] = most_frequent.sort()[0]
        if self._recipe.glove:
            self._load_glove(Path(self._recipe.glove))

    def _load_glove(self, path: Path) -> None:
        try:
            lines = [line for line in path.read_text("utf-8-sig").split("\n") if line.partition(" ")[0].isalnum()]
        except (OSError, UnicodeError) as error:
            raise DeadpanError(f"glove: can't read {path} ({type(error).__name__})") from None
        word_ids = self.encoder.get_word_ids(_hash_word_list([line.partition(" ")[0].lower() for line in lines]))
        # In reverse, so that of two casings the more frequent, which GloVe lists first, is written last.
        for word_id, line in zip(reversed(word_ids.tolist()), reversed(lines), strict=True):
            if not word_id:
                continue
            values = [float(value) for value in line.split()[1:]]
            if len(values) != self._recipe.embedding:
                raise DeadpanError(
                    f"glove: {path} has dimension {len(values)}, but `embedding` is {self._recipe.embedding}"
                )
            self.encoder.embedding.weight[word_id] = torch.tensor(values)


def _join_as_bytes(texts: list[str]) -> Tensor:
    return torch.frombuffer(bytearray(f" {' '.join(texts)} ".encode()), dtype=torch.uint8).long()


def _hash_word_list(words: list[str]) -> Tensor:
    byte_values = _join_as_bytes(words)
    return hash_words(byte_values, torch.zeros_like(byte_values))[0]
