"""Building the inputs of the fusion graph for training examples."""

import random
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from deadpan.preprocessing.scenes import PHOTO_PREFIX, SceneIndex, build_scene_input
from deadpan.preprocessing.tokenization import EncoderInput
from deadpan.schemas.manifest import FusionInputs
from deadpan_training.artifacts.loading import load_member
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.vision import FusionRecipe, PairedTextFusionRecipe, SceneRecipe
from deadpan_training.data.examples import Example
from deadpan_training.data.photo_pairs import draw_unrelated_photos, retrieve_photos
from deadpan_training.data.scenes import load_scene_polarities
from deadpan_training.data.screenshots import draw_post
from deadpan_training.modeling.fusion.base import FusionFeatures, ServedFusion
from deadpan_training.trainers.checkpoints import get_checkpoint_path, load_or_compute
from deadpan_training.trainers.image_features import ImageEmbedder, PairedTextEncoder, describe_images, load_key_frames
from deadpan_training.trainers.inference import embed_texts, encode_posts_and_contexts, freeze_embedder

INVARIANCE_SOURCE = "unchanged"
"""The source of synthetic examples whose image must not change the text model's logits."""

_MAX_RENDERED_CHARACTERS = 160


@dataclass(frozen=True)
class FusionDataset:
    examples: list[Example]
    inputs: FusionInputs[Tensor]
    """Each has a row per example."""

    def __add__(self, other: FusionDataset) -> FusionDataset:
        inputs = FusionInputs(*(torch.cat(pair) for pair in zip(self.inputs, other.inputs, strict=True)))
        return FusionDataset(self.examples + other.examples, inputs)

    def replace_inputs(self, **inputs: Tensor) -> FusionDataset:
        return FusionDataset(self.examples, self.inputs._replace(**inputs))

    def build_features(self, served: ServedFusion) -> FusionFeatures:
        return served.build_features(*self.inputs)


class FusionDatasetBuilder:
    """Runs a text model's members and a recipe's image encoder on examples."""

    def __init__(
        self, recipe: FusionRecipe, text_model: TrainedModel, train: list[Example], seed: int, checkpoints: Path
    ) -> None:
        self._text_model = text_model
        self._seed = seed
        self._checkpoints = checkpoints
        self._members = [freeze_embedder(load_member(text_model, member)) for member in text_model.config.members]
        self.image_embedder = ImageEmbedder(recipe.eye, _get_image_paths(train), seed, checkpoints)
        self.paired_encoder: PairedTextEncoder | None = None
        self.scene_index: SceneIndex | None = None
        self._reads_scenes = isinstance(recipe, SceneRecipe)
        self._photo_sources = recipe.photo_sources if isinstance(recipe, SceneRecipe) else []
        if isinstance(recipe, PairedTextFusionRecipe):
            self.paired_encoder = PairedTextEncoder(recipe.eye, checkpoints)
            self.scene_index = _build_scene_index(self.paired_encoder)

    def build_dataset(
        self,
        examples: list[Example],
        description_count: int = 0,
        image_embeddings: Tensor | None = None,
        are_captions: bool = False,
    ) -> FusionDataset:
        """Return the inputs of `examples`, with a generated description for `description_count` random ones."""
        row_count = len(examples)
        text, context = encode_posts_and_contexts(examples, self._embed_texts, self._text_model.config.joint_context)
        if image_embeddings is None:
            image_embeddings = self.image_embedder.embed_files(_get_image_paths(examples))
        paired = torch.zeros(row_count, 1)
        descriptions = torch.zeros(row_count, 1)
        is_caption = [are_captions or example.source in self._photo_sources for example in examples]
        if self.paired_encoder:
            paired = self.paired_encoder.embed_texts([example.normalized_text for example in examples])
            # Scene fusion does not read an image's own text with a description.
            rows = [row for row in range(row_count) if is_caption[row] or not self._reads_scenes]
            rows = random.Random(0).sample(rows, min(description_count, len(rows)))
            descriptions = torch.zeros(row_count, text.size(1) + paired.size(1))
            texts = (
                describe_images(_get_image_paths([examples[row] for row in rows]), self._checkpoints) if rows else []
            )
            if rows:
                descriptions[rows] = torch.cat(
                    [self._embed_texts(list(map(EncoderInput, texts))), self.paired_encoder.embed_texts(texts)], 1
                )
            if self._reads_scenes:
                captions = {row: example.text for row, example in enumerate(examples) if is_caption[row]}
                shifts = self._compute_scene_shifts(captions, image_embeddings, dict(zip(rows, texts, strict=True)))
                descriptions[:, : text.size(1)] = text + shifts
        inputs = FusionInputs(
            text=text,
            context=context,
            image=image_embeddings,
            paired_text=paired,
            description=descriptions,
            is_image_text=1 - torch.tensor(is_caption).float()[:, None],
        )
        return FusionDataset(examples, inputs)

    def add_invariance_examples(
        self, train: FusionDataset, recipe: PairedTextFusionRecipe, posts: list[Example]
    ) -> FusionDataset:
        """Return `train` plus random `posts` paired with an unrelated image, or with a rendering of their text."""
        rng = random.Random(self._seed)
        texts = [post for post in posts if _is_renderable(post.normalized_text)] or posts
        unrelated = _sample_invariance_examples(texts, recipe.unrelated_rows, rng)
        rendered = _sample_invariance_examples(texts, recipe.screenshots, rng)
        dataset = train
        if unrelated and not self._reads_scenes:
            image_embeddings = train.inputs.image[rng.choices(range(len(train.examples)), k=len(unrelated))]
            # One in four is presented as a caption, and the others as the image's own text.
            is_image_text = (torch.arange(len(unrelated)) % 4 > 0).float()[:, None]
            dataset += self.build_dataset(unrelated, 0, image_embeddings).replace_inputs(is_image_text=is_image_text)
        if rendered:
            dataset += self.build_dataset(rendered, 0, self._embed_renderings(rendered, train.examples))
        return dataset

    def add_caption_examples(self, train: FusionDataset, recipe: SceneRecipe, posts: list[Example]) -> FusionDataset:
        """Return `train` plus the `posts` whose parent describes a photo, each under retrieved and unrelated photos."""
        photos = train.inputs.image[train.inputs.is_image_text[:, 0] == 0]
        described = [post for post in posts if post.source in recipe.described_sources and post.context]
        if not described:
            return train
        assert self.paired_encoder and self.scene_index
        descriptions = self.paired_encoder.embed_texts(
            [post.context[0].removeprefix(PHOTO_PREFIX) for post in described]
        )
        rows, images = retrieve_photos(descriptions, photos, torch.from_numpy(self.scene_index.embeddings), self._seed)
        if rows:
            train += self.build_dataset([replace(described[row], context=()) for row in rows], 0, images, True)
        if captions := _sample_invariance_examples(described, recipe.unrelated_rows, random.Random(self._seed)):
            paired = self.paired_encoder.embed_texts([caption.normalized_text for caption in captions])
            train += self.build_dataset(captions, 0, draw_unrelated_photos(paired, photos, self._seed), True)
        return train

    def _compute_scene_shifts(self, captions: dict[int, str], images: Tensor, descriptions: dict[int, str]) -> Tensor:
        """Return how each image's scene or description shifts its caption's embedding. The keys are rows."""
        assert self.scene_index
        shifts = torch.zeros(len(images), self._text_model.config.embedding_dim)
        with_scenes = [
            build_scene_input(caption, self.scene_index.find_scene(images[row].numpy()), descriptions.get(row, ""))
            for row, caption in captions.items()
        ]
        if captions:
            alone = list(map(EncoderInput, captions.values()))
            shifts[list(captions)] = self._embed_texts(with_scenes) - self._embed_texts(alone)
        return shifts

    def _embed_renderings(self, examples: list[Example], train: list[Example]) -> Tensor:
        texts = [example.normalized_text for example in examples]
        background_paths = _get_image_paths(train)

        def render_text(index: int) -> list[Image.Image]:
            rng = random.Random(f"{self._seed} {index}")
            background = _crop_center(load_key_frames(rng.choice(background_paths))[0]) if index % 2 else None
            return [draw_post(texts[index].upper() if index % 4 == 1 else texts[index], rng, background)]

        return self.image_embedder.embed_frames(render_text, len(texts), [self._seed, texts, background_paths])

    def _embed_texts(self, inputs: list[EncoderInput]) -> Tensor:
        def compute_embeddings() -> Tensor:
            return torch.cat([embed_texts(member, inputs) for member in self._members], 1).half()

        weights_paths = [self._text_model.get_member_path(member.name) for member in self._text_model.config.members]
        path = get_checkpoint_path(self._checkpoints, "texts", *weights_paths, inputs)
        return load_or_compute(path, compute_embeddings).float()


def _build_scene_index(encoder: PairedTextEncoder) -> SceneIndex:
    polarities = load_scene_polarities()
    phrases = list(polarities)
    return SceneIndex(phrases, np.array(list(polarities.values()), np.float32), encoder.embed_texts(phrases).numpy())


def _get_image_paths(examples: list[Example]) -> list[str]:
    return [example.image_path for example in examples if example.image_path]


def _is_renderable(text: str) -> bool:
    return len(text) <= _MAX_RENDERED_CHARACTERS and text.isascii()


def _sample_invariance_examples(posts: list[Example], count: int, rng: random.Random) -> list[Example]:
    sample = rng.choices(posts, k=count)
    return [Example(INVARIANCE_SOURCE, post.text, normalized_text=post.normalized_text) for post in sample]


def _crop_center(image: Image.Image) -> Image.Image:
    """Return the middle of `image`, which in a meme seldom has text."""
    return image.crop((0.3 * image.width, 0.3 * image.height, 0.7 * image.width, 0.7 * image.height))
