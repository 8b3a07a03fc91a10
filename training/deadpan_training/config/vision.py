"""The `[vision]` table of a recipe: a frozen image encoder and the fusion head that is trained on it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from deadpan.schemas.manifest import DEFAULT_OCR_LOGIT_PENALTY
from deadpan_training.config.base import RecipeSection, TrainingConfig


class ClipRecipe(RecipeSection):
    """CLIP's ViT-B/32 image tower: one unit-length embedding per image, at a quarter of SigLIP's cost."""

    architecture: Literal["clip"]
    """Selects this architecture."""
    encoder: str = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"
    """A Hugging Face model id, or a directory. The model needs 32-pixel patches and GELU activations."""
    revision: str | None = "1a25a446712ba5ee05982a381eed697ef9b435cf"
    """The revision of `encoder`."""


class SiglipRecipe(RecipeSection):
    """SigLIP's image tower: one unit-length embedding per image."""

    architecture: Literal["siglip"]
    """Selects this architecture."""
    encoder: str = "google/siglip-base-patch16-224"
    """A Hugging Face model id, or a directory."""
    revision: str | None = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
    """The revision of `encoder`."""


class ResNetRecipe(RecipeSection):
    """ResNet-50: 2,048 features per image region."""

    architecture: Literal["resnet"]
    """Selects this architecture."""
    encoder: str = "microsoft/resnet-50"
    """A Hugging Face model id, or a directory."""
    revision: str | None = "34c2154c194f829b11125337b98c8f5f9965ff19"
    """The revision of `encoder`."""
    grid: int = Field(1, ge=1, le=7)
    """The feature map is pooled to `grid` × `grid` regions."""
    dictionary_atoms: int = Field(0, ge=0)
    """If positive, each image is first reconstructed by sparse coding over this many learned patches."""


PairedEncoderRecipe = Annotated[ClipRecipe | SiglipRecipe, Field(discriminator="architecture")]
ImageEncoderRecipe = Annotated[ClipRecipe | SiglipRecipe | ResNetRecipe, Field(discriminator="architecture")]


class BaseFusionRecipe(RecipeSection):
    """Fields of every fusion head."""

    eye: ImageEncoderRecipe
    """The frozen image encoder."""
    sources: list[str] | None = None
    """The sources that the fusion head is trained on. Those of the text model by default."""

    def get_ocr_logit_penalty(self) -> float:
        return DEFAULT_OCR_LOGIT_PENALTY


class PairedTextFusionRecipe(BaseFusionRecipe):
    """Fields of a fusion head that compares an image with text. Its export adds OCR and an image describer."""

    eye: PairedEncoderRecipe
    """The frozen image encoder. Its text tower embeds text in the same space."""
    described_rows: int = Field(60, ge=0)
    """How many training images get a generated description. Half as many dev images do."""
    unrelated_rows: int = Field(800, ge=0)
    """How many posts are paired with a random image, with the text model's own logits as the target."""
    screenshots: int = Field(240, ge=0)
    """How many posts are paired with a rendering of their text, with the text model's own logits as the target."""


class GatedRecipe(PairedTextFusionRecipe, TrainingConfig):
    """Gated fusion of text-image discrepancies, added to the text model's logits."""

    architecture: Literal["gated"]
    """Selects this architecture."""
    discrepancies: list[Literal["semantic", "sentiment", "fidelity"]] = Field(["semantic", "sentiment", "fidelity"])
    """The discrepancy features that affect the score."""


class SceneRecipe(PairedTextFusionRecipe):
    """The text model reads a caption with its image's nearest scene phrases, and the discrepancies gate the change."""

    architecture: Literal["scene"]
    """Selects this architecture."""
    photo_sources: list[str] = Field([])
    """The image sources whose texts are captions. In the others, a text is the image's own, as in a meme.
    In a source without a sarcastic post, the targets are the text model's own logits."""
    described_sources: list[str] = Field([])
    """Sources of the text model with `description_as_parent`. Their dev captions, which that model has not learned,
    are paired with photos that are retrieved from `photo_sources`."""
    ocr_logit_penalty: float = Field(0.0, ge=0)
    """Subtracted from the logit of a caption followed by its image's text, which competes with the caption alone."""

    def get_ocr_logit_penalty(self) -> float:
        return self.ocr_logit_penalty

    @model_validator(mode="after")
    def _require_photo_sources(self) -> Self:
        if self.described_sources and not self.photo_sources:
            raise ValueError("`described_sources` needs `photo_sources` to retrieve photos from")
        return self


class ImageTextRecipe(BaseFusionRecipe, TrainingConfig):
    """Cross-modal feature reconstruction, then fusion with fixed or learned modality weights."""

    architecture: Literal["image-text"]
    """Selects this architecture."""
    fusion: Literal["ratio", "adaptive"]
    """`ratio` mixes two classifiers' probabilities by `image_share`. `adaptive` learns the weights."""
    image_share: float = Field(0.5, ge=0, le=1)
    """The image's weight in `ratio` fusion. Zero is text only, and one is image only."""
    reconstruct: bool = True
    """Pools words and regions by cross-modal attention instead of by their mean."""
    width: int = Field(64, ge=1)
    """The dimension that both modalities are projected to."""


class EmotionFusionRecipe(BaseFusionRecipe):
    """Fields of the fusion heads that classify the emotion behind sarcasm."""

    modalities: list[Literal["text", "image"]] = Field(["text", "image"], min_length=1)
    """The inputs that it uses."""


class AttentionEmotionRecipe(EmotionFusionRecipe, TrainingConfig):
    """PCA and a hidden layer per modality, fused by attention."""

    architecture: Literal["attention-emotion"]
    """Selects this architecture."""


class ForestRecipe(EmotionFusionRecipe):
    """A random forest on the concatenated text and image embeddings."""

    architecture: Literal["forest"]
    """Selects this architecture."""
    trees: int = Field(200, ge=1)
    """The number of trees."""
    leaves: int = Field(128, ge=2)
    """The maximum number of leaves per tree."""


FusionRecipe = Annotated[
    SceneRecipe | GatedRecipe | ImageTextRecipe | AttentionEmotionRecipe | ForestRecipe,
    Field(discriminator="architecture"),
]
