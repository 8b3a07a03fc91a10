"""The `[[members]]` tables of a recipe: one text classifier each."""

from typing import Annotated, Literal

from pydantic import Field

from deadpan_training.config.base import Name, RecipeSection, TrainingConfig
from deadpan_training.config.languages import LANGUAGES, MIN_LANGUAGE_COUNT

Cue = Literal["repeated_emoji", "repeated_punctuation", "repeated_characters"]


class BaseMemberRecipe(RecipeSection):
    """Fields of every text classifier in the ensemble."""

    name: Name
    """The name of its weights file and the suffix of its Triton model. Unique within the recipe."""
    languages: list[str] | None = None
    """The language tags that it is trained on, weighted for, and used for as a teacher. All by default."""
    also_learns: list[str] = Field([])
    """Sources that it is trained on regardless of `languages`."""

    @property
    def reads_parent(self) -> bool:
        return False

    @property
    def language_class_count(self) -> int:
        return MIN_LANGUAGE_COUNT


class BaseTransformerRecipe(BaseMemberRecipe, TrainingConfig):
    """Fields of the architectures that fine-tune a pretrained transformer encoder."""

    encoder: str
    """A BERT, RoBERTa or XLM-R model: a Hugging Face model id, or a directory."""
    revision: str | None = None
    """The revision of `encoder`. With a commit hash, only the first load needs the network."""
    layers: list[int] | None = None
    """The indices of the pretrained layers to keep. All by default."""
    exit_layer: int | None = Field(None, ge=1)
    """Adds an early exit after this many layers: plainly sincere posts skip the others. Its bounds are fitted on dev,
    to cost at most 0.004 of mean ROC-AUC and 0.005 of mean emotion F1. Fine-tuning keeps them."""
    joint_context: bool = False
    """Reads a reply and its parent as one input, and scores each window of a long post separately. Otherwise the
    embeddings of the context messages are pooled, and so are those of the windows."""
    language_count: int = Field(MIN_LANGUAGE_COUNT, ge=MIN_LANGUAGE_COUNT, le=len(LANGUAGES))
    """How many of en, hi-Latn, id, es, pt, ar, zh and other it identifies. Each is calibrated separately on dev."""
    head_boost: float = Field(1.0, gt=0)
    """The learning rate of the classification head, as a multiple of `learning_rate`."""
    word_boost: float = Field(1.0, gt=0)
    """The learning rate of the trained word embeddings, as a multiple of `learning_rate`."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """The dropout probability on the output of each attention and feed-forward block."""
    token_dropout: float = Field(0.0, ge=0, lt=1)
    """The probability that a token is removed from a training input."""
    max_tokens: int = Field(96, ge=8, le=128)
    """Training inputs are truncated to this many tokens. Serving reads the whole text, in windows."""

    @property
    def reads_parent(self) -> bool:
        return self.joint_context

    @property
    def language_class_count(self) -> int:
        return self.language_count


class TransformerRecipe(BaseTransformerRecipe):
    """A pretrained transformer encoder, fine-tuned fully or with LoRA. Loading it downloads the encoder."""

    architecture: Literal["transformer"]
    """Selects this architecture."""
    lora_rank: int = Field(0, ge=0)
    """The rank of the LoRA adapters. Zero fine-tunes the layers' full weights."""
    frozen_layers: int = Field(0, ge=0)
    """How many of the lowest layers are not trained."""
    tuned_words: int = Field(0, ge=0)
    """How many of the most frequent training tokens have a trained embedding. The others keep the pretrained one."""


class CompactTransformerRecipe(BaseTransformerRecipe):
    """A transformer encoder with a pruned vocabulary, trained and stored whole. Loading downloads nothing."""

    architecture: Literal["compact-transformer"]
    """Selects this architecture."""
    vocabulary_size: int = Field(60_000, ge=64)
    """How many tokens are kept, by their frequency in the training texts. `encoder` must have a Unigram tokenizer."""


class NgramRecipe(BaseMemberRecipe):
    """Logistic regression on TF-IDF features of hashed word and byte n-grams."""

    architecture: Literal["ngrams"]
    """Selects this architecture."""
    hash_bits: int = Field(19, ge=8, le=24)
    """The hash table has 2 to the power of this many buckets."""
    inverse_regularization: float = Field(1.2, gt=0)
    """The inverse of the L2 penalty, as scikit-learn's `C`."""


class FastTextRecipe(BaseMemberRecipe):
    """Supervised fastText: a linear classifier on the mean of word and n-gram embeddings."""

    architecture: Literal["fasttext"]
    """Selects this architecture."""
    width: int = Field(100, ge=1)
    """The embedding dimension."""
    hash_bits: int = Field(16, ge=8, le=24)
    """The embedding table has 2 to the power of this many buckets."""
    epochs: int = Field(10, ge=1)
    """The number of epochs."""
    learning_rate: float = Field(1.0, gt=0)
    """The initial SGD learning rate, which decays linearly to zero."""


class RecurrentRecipe(BaseMemberRecipe, TrainingConfig):
    """An LSTM, BiLSTM or GRU over word embeddings."""

    architecture: Literal["recurrent"]
    """Selects this architecture."""
    cell: Literal["lstm", "bilstm", "gru"]
    """The recurrent layer."""
    vocabulary: int = Field(10_000, ge=2)
    """The maximum vocabulary size."""
    embedding: int = Field(400, ge=1)
    """The dimension of the word embeddings."""
    hidden: int = Field(128, ge=1)
    """The dimension of the hidden state, per direction."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The dropout probability on the word embeddings."""
    cues: list[Cue] = Field([])
    """Binary style features that are appended to the final hidden state."""
    glove: str | None = None
    """A GloVe text file that initializes the word embeddings. Its dimension must equal `embedding`."""
    content_words_only: bool = False
    """Drops punctuation and stop words, except for a hashtag's word."""
    word_states: int = Field(0, ge=0)
    """If positive, the text embedding is the hidden states of the first this many words, for a fusion that attends
    to single words."""


MemberRecipe = Annotated[
    TransformerRecipe | CompactTransformerRecipe | NgramRecipe | FastTextRecipe | RecurrentRecipe,
    Field(discriminator="architecture"),
]
