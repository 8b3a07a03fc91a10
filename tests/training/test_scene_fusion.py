"""Scene fusion, from its equations to the verdicts of a trained model."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.golden import GOLDEN_DIRECTORY
from tests.support.media import create_inline_media, draw_scene, encode_image
from tests.support.tiny import write_lines, write_source
from torch.nn import functional

from deadpan import DeadpanError, Scorer
from deadpan.pipeline.embedding import Embedder
from deadpan.preprocessing.scenes import SceneIndex
from deadpan.schemas.emotions import EMOTIONS
from deadpan_training.config.recipe import Recipe
from deadpan_training.config.vision import SceneRecipe
from deadpan_training.data.photo_pairs import draw_unrelated_photos, retrieve_photos
from deadpan_training.modeling.fusion.base import FusionDimensions, FusionFeatures
from deadpan_training.modeling.fusion.scene import SceneFusion
from deadpan_training.modeling.logits import LOGIT_COUNT, SARCASM, SURFACE_EMOTION
from deadpan_training.trainers.trainer import Trainer

BEACH, JAM, CAKE, DESK = PHRASES = torch.eye(4)
VISION = {"architecture": "scene", "eye": {"architecture": "clip", "encoder": str(GOLDEN_DIRECTORY / "clip")}}


@pytest.fixture(scope="module")
def fusion():
    module = SceneFusion(SceneRecipe(**VISION), FusionDimensions(text_dim=1, image_dim=4, scene_count=4))
    module.initialize_scenes(SceneIndex("abcd", np.array([0.7, -0.7, 0.7, 0], np.float32), PHRASES.numpy()))
    return module.requires_grad_(False)


def build_features(topic, image, emotion="joy", shift=2.0, is_image_text=0.0):
    logits = torch.zeros(1, LOGIT_COUNT)
    logits[0, SARCASM] = -0.5
    logits[0, SURFACE_EMOTION.start + EMOTIONS.index(emotion)] = 20
    scene_logits = logits + shift * torch.eye(LOGIT_COUNT)[SARCASM]
    ones = torch.ones(1, 1)
    return FusionFeatures(
        logits, ones, ones, image[None], topic[None], scene_logits, 0 * image[None], is_image_text * ones
    )


def compute_logit_change(fusion, features):
    return float((fusion(features) - features.text_logits)[0, SARCASM])


def test_gate_is_open_only_for_a_contradicting_image_on_the_topic_of_the_caption(fusion):
    assert compute_logit_change(fusion, build_features(JAM, JAM)) > 3
    assert (
        compute_logit_change(fusion, build_features(CAKE, JAM))
        < compute_logit_change(fusion, build_features(JAM, JAM)) / 3
    )
    assert compute_logit_change(fusion, build_features(BEACH, BEACH, shift=-1.0)) < 0
    assert compute_logit_change(fusion, build_features(JAM, JAM, "anger", shift=0.0)) == 0


def test_image_changes_nothing_without_a_text(fusion):
    assert compute_logit_change(fusion, build_features(torch.zeros(4), JAM)) == 0


def test_scene_logits_that_a_worker_did_not_send_are_ignored(fusion):
    features = build_features(DESK, DESK)._replace(description_logits=torch.zeros(1, LOGIT_COUNT))
    assert compute_logit_change(fusion, features) == 0


@given(st.integers(0, 2**32 - 1), st.sampled_from(EMOTIONS), st.floats(-5, 5), st.sampled_from([0.0, 1.0]))
def test_contributions_sum_to_the_change_of_the_sarcasm_logit(fusion, seed, emotion, shift, is_image_text):
    topic, image = functional.normalize(torch.randn(2, 4, generator=torch.Generator().manual_seed(seed)))
    features = build_features(topic, image, emotion, shift, is_image_text)
    discrepancies, contributions, _ = fusion.compute_evidence(features)[0].split([3, 5, 1])
    assert ((discrepancies >= 0) & (discrepancies <= 1)).all()
    assert float(contributions.sum()) == pytest.approx(compute_logit_change(fusion, features), abs=1e-5)
    assert torch.equal(fusion(features)[:, 1:], features.text_logits[:, 1:])


@given(st.floats(-5, 5), st.floats(-5, 5))
def test_image_never_lowers_the_score_of_its_own_words(fusion, meme_logit, shift):
    fusion = copy.deepcopy(fusion)
    fusion.meme_bias[0] = meme_logit
    change = compute_logit_change(fusion, build_features(JAM, JAM, shift=shift, is_image_text=1.0))
    assert change == pytest.approx(max(meme_logit + 0.5, 0), abs=1e-5)


def test_retrieved_photo_is_dropped_unless_it_shows_the_description():
    phrases = torch.eye(12)
    photos = functional.normalize(torch.stack([phrases[0] + 0.9 * phrases[1], phrases[11]]))
    description = functional.normalize(torch.tensor([[0, 4.0, 0.3, 0.2, 0.1, *[0] * 7]]))
    rows, images = retrieve_photos(description, photos, phrases, seed=0)
    assert rows == [0] and images.argmax(1).tolist() == [1]


def test_unrelated_photo_is_on_another_topic():
    captions = PHRASES.repeat(20, 1)
    assert not (draw_unrelated_photos(captions, PHRASES, seed=0) * captions).any()


def build_recipe(**vision_fields):
    counts = {"described_rows": 0, "unrelated_rows": 4, "screenshots": 4}
    sources = {"sources": ["memes", "photos"], "photo_sources": ["photos"], "described_sources": ["described"]}
    return Recipe(
        name="scene",
        start_from=str(GOLDEN_DIRECTORY / "compact"),
        source_settings={"described": {"description_as_parent": True}},
        vision=VISION | counts | sources | vision_fields,
    )


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("data")
    write_source(directory / "memes", 30, images=True)
    write_source(directory / "photos", 30, images=True)
    descriptions = {"a broken phone screen": True, "a sunny beach": False}
    for split, text in (("train", "i love it"), ("dev", "just great")):
        rows = [{"text": text, "description": key, "labels": {"sarcastic": y}} for key, y in descriptions.items()]
        write_lines(directory / "described" / f"{split}.jsonl", rows)
    return directory


@pytest.fixture(scope="module")
def scene_scorer(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("model")
    Trainer(build_recipe(), [data_directory], directory).run()
    with Scorer(directory) as scorer:
        yield scorer


def test_only_a_short_caption_is_encoded_with_the_scene(scene_scorer, monkeypatch):
    encoded_inputs = []
    encode_uncached = Embedder.encode_uncached

    def record_inputs(embedder, inputs):
        encoded_inputs.extend(inputs)
        return encode_uncached(embedder, inputs)

    monkeypatch.setattr(Embedder, "encode_uncached", record_inputs)
    media = [create_inline_media(encode_image(draw_scene(1)))]
    posts = [{"text": "i love it", "context": ["the bus is late"]}, {"text": "The bus is late. " * 60}, {}]
    reply, long_post, image_only = scene_scorer.score_many(post | {"media": media} for post in posts)
    (with_scene,) = [item for item in encoded_inputs if item.parent.startswith("photo: ")]
    assert with_scene.text == "i love it" and ("i love it", "the bus is late") in encoded_inputs
    assert "the caption is" in reply["evidence"]["summary"] and "scenes" not in reply["evidence"]
    assert long_post["status"] == image_only["status"] == "scored"


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"photo_sources": ["typo"]}, "`photo_sources`.*typo"), ({"described_sources": ["memes"]}, "description.*memes")],
)
def test_source_without_the_expected_posts_is_refused(data_directory, tmp_path, fields, message):
    with pytest.raises(DeadpanError, match=message):
        Trainer(build_recipe(**fields), [data_directory], tmp_path).run()
