"""The pretrained CLIP image tower, exported in int8."""

import numpy as np
from PIL import Image
from tests.support.media import draw_scene, draw_screenshot

from deadpan.inference.torchscript import call_graph, load_graph
from deadpan.media.key_frames import create_thumbnail
from deadpan_training.config.vision import ClipRecipe
from deadpan_training.export.graphs import GRAPH_FILE, write_graph
from deadpan_training.export.vision import generate_sample_images
from deadpan_training.modeling.image.paired_weights import load_image_tower


def test_int8_embeddings_match_fp32_on_flat_images_and_are_independent_of_their_batch(tmp_path):
    images = [Image.new("RGB", (9, 9), "white"), draw_screenshot("OH GREAT, ANOTHER MONDAY"), draw_scene(1)]
    pixels = np.stack([create_thumbnail(image) for image in images])
    tower = load_image_tower(ClipRecipe(architecture="clip"))
    (expected,) = call_graph(tower, [pixels], "cpu")
    write_graph(tower, tmp_path, [[generate_sample_images(2)]], "int8")
    graph = load_graph(tmp_path / GRAPH_FILE, "cpu")
    (embeddings,) = call_graph(graph, [pixels], "cpu")
    assert (embeddings * expected).sum(1).min() > 0.98
    assert embeddings[1] @ call_graph(graph, [pixels[1:2]], "cpu")[0][0] > 0.99
