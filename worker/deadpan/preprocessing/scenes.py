"""Turning an image into words: its nearest scene phrases in the image encoder's space. Training shares this."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from deadpan.preprocessing.context import MAX_PARENT_CHARACTERS
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.arrays import Array

PHOTO_PREFIX = "photo: "
"""Starts a parent that is an image's scene rather than a message."""
MAX_CAPTION_CHARACTERS = 400
"""A longer text is not read with the scene, so that its cost does not multiply by the frame count."""

_MAX_PHRASE_COUNT = 3
# A phrase is left out if its cosine similarity is this much lower than the nearest one's.
_MAX_SIMILARITY_GAP = 0.02


class Scene(NamedTuple):
    """An image's nearest phrases, nearest first, and the polarity of each in [-1, 1]."""

    phrases: Sequence[str]
    polarities: Sequence[float]


@dataclass(frozen=True)
class SceneIndex:
    """An exact nearest-neighbour index of scene phrases. Each field has one row per phrase."""

    phrases: Sequence[str]
    polarities: Array
    embeddings: Array
    """Unit-length float32 rows."""

    def find_scene(self, image_embedding: Array) -> Scene:
        similarities = self.embeddings @ image_embedding.astype(np.float32)
        nearest = np.argsort(-similarities, kind="stable")[:_MAX_PHRASE_COUNT]
        nearest = nearest[similarities[nearest] >= similarities[nearest[0]] - _MAX_SIMILARITY_GAP]
        return Scene([self.phrases[index] for index in nearest], self.polarities[nearest].tolist())

    def pack(self) -> bytes:
        """Return a compressed .npz file, with the embeddings in int8."""
        codes = (127 / np.abs(self.embeddings).max() * self.embeddings).round().astype(np.int8)
        file = io.BytesIO()
        np.savez_compressed(file, phrases=self.phrases, polarities=self.polarities, codes=codes)
        return file.getvalue()

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        with np.load(io.BytesIO(packed)) as arrays:
            codes = arrays["codes"].astype(np.float32)
            embeddings = codes / np.linalg.norm(codes, axis=1, keepdims=True)
            return cls(arrays["phrases"].tolist(), arrays["polarities"], embeddings)


def build_scene_input(caption: str, scene: Scene, description: str = "") -> EncoderInput:
    """Return `caption` with the image as its parent: the generated `description`, or else the phrases of `scene`."""
    return EncoderInput(caption, (PHOTO_PREFIX + (description or ", ".join(scene.phrases)))[:MAX_PARENT_CHARACTERS])
