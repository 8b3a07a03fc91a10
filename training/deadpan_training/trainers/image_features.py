"""Running the frozen image encoder, its text tower and the describer. Every result is cached as a checkpoint."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from deadpan.errors import DeadpanError
from deadpan.inference.readers import build_pretrained_settings, describer
from deadpan.media.content import read_media_file
from deadpan.media.key_frames import create_thumbnail, extract_key_frames
from deadpan.media.limits import MediaError
from deadpan.observability.console import track_progress
from deadpan.preprocessing.image_text import build_paired_input
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.loading import build_image_encoder
from deadpan_training.artifacts.weights import read_tensors, write_tensors
from deadpan_training.config.vision import ImageEncoderRecipe, PairedEncoderRecipe
from deadpan_training.modeling.image.base import ImageEncoder
from deadpan_training.modeling.image.paired_weights import PairedTextEmbedder
from deadpan_training.modeling.image.patch_dictionary import PatchDictionary
from deadpan_training.modeling.registry import IMAGE_ARCHITECTURES
from deadpan_training.trainers.checkpoints import get_checkpoint_path, load_or_compute
from deadpan_training.trainers.devices import freeze_encoder, move_to_best_device
from deadpan_training.trainers.dictionary_learning import fit_patch_dictionary
from deadpan_training.trainers.inference import embed_texts, freeze_embedder

_ITEMS_PER_BATCH = 2
_MAX_DICTIONARY_IMAGES = 200


def load_key_frames(path: str) -> list[Image.Image]:
    """Return the frames that serving would extract from an image or video file. Raises DeadpanError."""
    try:
        return extract_key_frames(read_media_file(path, Path()))[0]
    except MediaError as error:
        raise DeadpanError(f"{path}: {error}") from None


class ImageEmbedder:
    """Embeds images with a recipe's encoder. The constructor fits its patch dictionary, if it has one."""

    def __init__(self, recipe: ImageEncoderRecipe, train_paths: list[str], seed: int, checkpoints: Path) -> None:
        self._recipe = recipe
        self._checkpoints = checkpoints
        atom_count = IMAGE_ARCHITECTURES[recipe.architecture].get_dictionary_size(recipe)
        sample_paths = train_paths[:_MAX_DICTIONARY_IMAGES]
        dictionary_inputs = [seed, *map(Path, sample_paths)] if atom_count else []
        self.weights_path = get_checkpoint_path(checkpoints, "image_encoder", recipe.model_dump(), *dictionary_inputs)
        if not self.weights_path.exists():
            write_tensors(_learn_dictionary(atom_count, sample_paths, seed) if atom_count else {}, self.weights_path)

    def embed_files(self, paths: list[str]) -> Tensor:
        """Return an embedding per file. A video's is the mean over its key frames."""
        return self.embed_frames(lambda index: load_key_frames(paths[index]), len(paths), list(map(Path, paths)))

    def embed_frames(
        self, load_frames: Callable[[int], list[Image.Image]], item_count: int, cache_inputs: Sequence[object]
    ) -> Tensor:
        """Return the mean embedding of `load_frames(index)` for each item. `cache_inputs` must identify the frames."""

        @torch.no_grad()
        def compute_embeddings() -> Tensor:
            device = move_to_best_device(self._encoder)
            embeddings = []
            for start in track_progress(range(0, item_count, _ITEMS_PER_BATCH), "Encoding images"):
                items = [load_frames(index) for index in range(start, min(item_count, start + _ITEMS_PER_BATCH))]
                pixels = _stack_thumbnails([frame for frames in items for frame in frames])
                with device.autocast():
                    outputs = self._encoder(pixels.to(device.name)).cpu()
                embeddings += [rows.mean(0).half() for rows in outputs.split([len(frames) for frames in items])]
            return torch.stack(embeddings)

        identity = (self._recipe.model_dump(), self.weights_path, *cache_inputs)
        return load_or_compute(get_checkpoint_path(self._checkpoints, "images", *identity), compute_embeddings).float()

    @functools.cached_property
    def _encoder(self) -> ImageEncoder:
        encoder = build_image_encoder(self._recipe, read_tensors(self.weights_path))
        freeze_encoder(encoder)
        return encoder


class PairedTextEncoder:
    """Embeds texts with the image encoder's text tower, which is loaded on the first cache miss."""

    def __init__(self, recipe: PairedEncoderRecipe, checkpoints: Path) -> None:
        self._recipe = recipe
        self._checkpoints = checkpoints

    def embed_texts(self, texts: Sequence[str]) -> Tensor:
        truncated = list(map(build_paired_input, texts))
        path = get_checkpoint_path(self._checkpoints, "paired", self._recipe.model_dump(), truncated)
        return load_or_compute(path, lambda: embed_texts(self._tower, truncated, "Encoding paired text").half()).float()

    @functools.cached_property
    def _tower(self) -> PairedTextEmbedder:
        return freeze_embedder(PairedTextEmbedder(self._recipe))


def describe_images(paths: list[str], checkpoints: Path) -> list[str]:
    """Return the default describer's description of each file's first frame."""
    settings = build_pretrained_settings(BuildSettings().describer, torch.cuda.is_available())
    cache_path = get_checkpoint_path(checkpoints, "descriptions", settings["model"], *map(Path, paths))
    cache_path = cache_path.with_suffix(".json")
    if not cache_path.exists():
        reader = describer.Reader(**settings)
        images = (np.asarray(load_key_frames(path)[0]) for path in track_progress(paths, "Describing images"))
        cache_path.write_text(json.dumps([reader(pixels).tobytes().decode().strip() for pixels in images]))
    descriptions: list[str] = json.loads(cache_path.read_bytes())
    return descriptions


def _learn_dictionary(atom_count: int, paths: list[str], seed: int) -> dict[str, Tensor]:
    dictionary = PatchDictionary(atom_count)
    fit_patch_dictionary(dictionary, _stack_thumbnails([load_key_frames(path)[0] for path in paths]), seed)
    return dictionary.state_dict()


def _stack_thumbnails(frames: list[Image.Image]) -> Tensor:
    return torch.tensor(np.stack([create_thumbnail(frame) for frame in frames]))
