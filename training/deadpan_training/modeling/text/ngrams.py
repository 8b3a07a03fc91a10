"""The n-gram member of an ensemble."""

from deadpan_training.config.members import NgramRecipe
from deadpan_training.modeling.text.base import TextClassifier
from deadpan_training.modeling.text.ngram_table import TABLE_COLUMNS, NgramEncoder, NgramHead


class NgramClassifier(TextClassifier):
    """A linear model on TF-IDF features of hashed word and byte n-grams."""

    encoder: NgramEncoder
    head: NgramHead
    padded_lengths = (256, 2048)
    embedding_dim = len(TABLE_COLUMNS)
    batch_size_factor = 8

    def __init__(self, recipe: NgramRecipe) -> None:
        super().__init__()
        self.encoder = NgramEncoder(recipe.hash_bits)
        self.head = NgramHead()
