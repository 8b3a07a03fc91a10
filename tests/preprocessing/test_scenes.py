import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.context import MAX_PARENT_CHARACTERS
from deadpan.preprocessing.scenes import Scene, SceneIndex, build_scene_input
from deadpan_training.data.scenes import load_scene_polarities

INDEX = SceneIndex(["a beach", "a queue", "a jam", "a car"], np.array([1, -1, -1, 0], np.float32), np.eye(4))


def test_scene_has_at_most_three_phrases_and_only_those_close_to_the_nearest():
    assert INDEX.find_scene(np.array([0.1, 0.29, 0.3, 0.2])) == Scene(["a jam", "a queue"], [-1, -1])
    assert INDEX.find_scene(np.full(4, 0.5)).phrases == ["a beach", "a queue", "a jam"]


@given(st.integers(0, 2**32 - 1))
def test_packed_index_keeps_its_phrases_and_similarities(seed):
    embeddings = np.random.default_rng(seed).standard_normal((4, 64), np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    index = SceneIndex(INDEX.phrases, INDEX.polarities, embeddings)
    unpacked = SceneIndex.unpack(index.pack())
    assert np.allclose(unpacked.embeddings @ embeddings.T, embeddings @ embeddings.T, atol=0.005)
    assert list(map(unpacked.find_scene, embeddings)) == list(map(index.find_scene, embeddings))


def test_description_replaces_the_phrases_within_the_parent_limit():
    scene = Scene(["a jam", "a queue"], [-1, -1])
    assert build_scene_input("Love it", scene) == ("Love it", "photo: a jam, a queue")
    assert build_scene_input("Love it", scene, "Cars in the rain.").parent == "photo: Cars in the rain."
    assert len(build_scene_input("Love it", scene, "cars " * 200).parent) == MAX_PARENT_CHARACTERS


def test_an_intact_object_has_a_neutral_phrase_beside_the_damaged_one():
    polarities = load_scene_polarities()
    assert polarities["a sunny beach"] > polarities["a shirt"] == 0 > polarities["a shirt with an iron burn"]
