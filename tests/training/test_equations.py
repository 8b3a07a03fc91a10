"""The papers' equations, on small tensors with analytically derived results."""

import math

import pytest
import torch
from sklearn.ensemble import RandomForestClassifier
from torch import tensor
from torch.testing import assert_close

from deadpan.preprocessing.tokenization import ByteTokenizer, EncoderInput
from deadpan_training.config.loader import load_recipe
from deadpan_training.export.vision import generate_sample_images
from deadpan_training.modeling.fusion.attention_emotion import AttentionEmotionFusion, PcaEncoder
from deadpan_training.modeling.fusion.base import FusionDimensions, FusionFeatures
from deadpan_training.modeling.fusion.forest import ForestFusion
from deadpan_training.modeling.fusion.gated import GatedFusion
from deadpan_training.modeling.fusion.image_text import AdaptiveCombiner, FeatureReconstruction, RatioCombiner
from deadpan_training.modeling.image.patch_dictionary import PatchDictionary
from deadpan_training.modeling.logits import EMOTION, LOGIT_COUNT, SURFACE_EMOTION
from deadpan_training.modeling.text.hashing import flatten_bytes
from deadpan_training.modeling.text.recurrent import RecurrentClassifier, compute_cue_flags
from deadpan_training.trainers.dictionary_learning import fit_patch_dictionary
from deadpan_training.trainers.inference import pad_batch
from deadpan_training.trainers.random_forest import fit_random_forest

LN3 = math.log(3)


@pytest.fixture(autouse=True)
def disable_gradients():
    with torch.no_grad():
        yield


def zero_parameters(module):
    for parameter in module.parameters():
        parameter.zero_()
    return module.eval()


def build_features(text, image, **fields):
    dims = (LOGIT_COUNT, 1, text.size(1), 1, 2, LOGIT_COUNT, 2, 1)
    zeros = FusionFeatures(*(torch.zeros(len(text), dim) for dim in dims))
    return zeros._replace(text_embeddings=text, image_embeddings=image, **fields)


def encode_bytes(*texts):
    return pad_batch([windows[0] for windows in ByteTokenizer().encode_windows(list(map(EncoderInput, texts)), 256)])


def test_cue_flags():
    ids = encode_bytes("ha 😂😂", "what?!", "sooo", "😂 so good.", "❤❤")
    assert compute_cue_flags(*flatten_bytes(ids), 5).tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("name", "embedding_dim"),
    [("cue-lstm:emoji", 129), ("cue-bilstm:characters", 257), ("cue-gru", 131), ("cue-lstm:text", 128)],
)
def test_cue_networks_have_the_published_dimensions(name, embedding_dim):
    assert RecurrentClassifier(load_recipe(name).members[0]).encoder(encode_bytes("a b")).shape == (1, embedding_dim)


def test_glove_initialization_and_stop_word_removal(tmp_path):
    (tmp_path / "glove.txt").write_text("the 9 9\n, 8 8\nrain 1 2\n")
    recipe = load_recipe("ratio-fusion", [f"members.0.glove={tmp_path / 'glove.txt'}", "members.0.embedding=2"])
    member = RecurrentClassifier(recipe.members[0])
    member.initialize_vocabulary(["the rain, #not sun"] * 2)
    hashes, _ = member.encoder.extract_words(flatten_bytes(encode_bytes("the rain, not #not 🙃"))[0])
    assert len(hashes) == 2 and member.encoder.embedding(member.encoder.get_word_ids(hashes))[0].tolist() == [1, 2]


def test_reconstruction_equations_1_to_4():
    module = zero_parameters(FeatureReconstruction(1))
    # One scorer maps x = 0 and x = 20 to 0 and ln 3, for weights of 1/4 and 3/4. The other weights them equally.
    module.scorers[0][0].weight[0, 0] = 1
    module.scorers[0][2].weight[0, 0] = LN3
    raw_vectors = tensor([[[0.0], [20], [99]]])
    mask = tensor([[[True], [True], [False]]])
    assert_close(module(raw_vectors, mask, [torch.zeros(1, 1)] * 2), tensor([[20 * (3 / 4 + 1 / 2) / 2]]))


def test_ratio_fusion_mixes_probabilities():
    module = zero_parameters(RatioCombiner(1, image_share=0.2))
    module.image_classifier.bias.fill_(LN3)
    assert_close(module(torch.zeros(1, 1), torch.zeros(1, 1)).sigmoid(), tensor([[0.8 * 0.5 + 0.2 * 0.75]]))


def test_adaptive_equations_5_to_10():
    module = zero_parameters(AdaptiveCombiner(1))
    for layer in (module.image_alignment, module.text_alignment, module.relation):
        layer.weight.fill_(1)
    module.modality_attention.bias.copy_(tensor([LN3 / 2, -LN3 / 2]).atanh())
    module.text_scorer[2].bias.fill_(LN3)
    relation, fused = module.fuse_modalities(text=tensor([[-0.2]]).atanh(), image=tensor([[0.4]]).atanh())
    assert_close(relation, tensor([[1.75 * 0.4 - 1.25 * 0.2]]).tanh())
    assert_close(fused, tensor([[0.4 / 4 - 0.2 * 3 / 4]]))


def test_discrepancies_and_gate():
    recipe = load_recipe("discrepancy-fusion:no-fidelity", ["vision.eye.architecture=siglip"]).vision
    module = zero_parameters(GatedFusion(recipe, FusionDimensions(text_dim=1, image_dim=2, scene_count=1)))
    joy, anger = torch.zeros(2, 1, LOGIT_COUNT)
    joy[0, SURFACE_EMOTION.start + 3] = 50
    anger[0, SURFACE_EMOTION.start] = 50
    features = build_features(
        tensor([[4.0]]),
        tensor([[0.06, (1 - 0.06**2) ** 0.5]]),
        text_logits=joy,
        paired_embeddings=tensor([[4.0, 0]]),
        description_logits=anger,
        description_paired_embeddings=tensor([[0.6, 0.8]]),
        is_image_text=torch.ones(1, 1),
    )
    assert_close(module.compute_discrepancies(features), tensor([[0.4, 1, 0.5]]))
    module.gate_up.bias.fill_(LN3)
    module.classifier.weight[0, [1, -2]] = tensor([2.0, 1])
    assert module(features)[0, 0] == pytest.approx(0.75 * (2 * 1 + 4))
    assert_close(module.compute_evidence(features)[0, 3:], tensor([0, 1.5, 0, 0, 3, 1 / 3]))
    module.initialize_statistics(FusionFeatures(*(torch.cat([rows, rows * 2]) for rows in features)))
    assert module.apply_gate(features, torch.rand(1, 3))[0, 2] == 0


def test_pca_and_attention():
    encoder = PcaEncoder(2, 1, 1, enabled=True)
    encoder.initialize_components(tensor([[1.0, 1], [3, 3]]))
    assert ((tensor([[3.0, 3]]) - encoder.center) @ encoder.components).abs().item() == pytest.approx(1)
    recipe = load_recipe("attention-emotion").vision
    module = zero_parameters(AttentionEmotionFusion(recipe, FusionDimensions(100, 2048)))
    assert (module.text.components.shape, module.image.components.shape) == ((100, 64), (2048, 256))
    module.attention.bias[1] = LN3
    assert_close(module.fuse_modalities(torch.ones(1, 32), torch.ones(1, 64)), tensor([[0.25] * 32 + [0.75] * 64]))


def test_the_tensor_forest_equals_scikit_learn():
    torch.manual_seed(0)
    inputs = torch.randn(120, 6)
    emotions = tensor([0, 5, 6]).repeat(40)
    recipe = load_recipe("forest-emotion", ["vision.trees=7"]).vision
    module = ForestFusion(recipe, FusionDimensions(2, 4))
    fit_random_forest(module, recipe, build_features(inputs[:90, :2], inputs[:90, 2:]), emotions[:90], seed=3)
    forest = RandomForestClassifier(7, max_leaf_nodes=128, min_samples_leaf=3, class_weight="balanced", random_state=3)
    expected = forest.fit(inputs[:90], emotions[:90]).predict_proba(inputs[90:])
    probabilities = module(build_features(inputs[90:, :2], inputs[90:, 2:]))[:, EMOTION].exp()
    assert_close(probabilities[:, [0, 5, 6]], tensor(expected).float(), atol=1e-5, rtol=0)


def test_patch_dictionary_reconstruction_has_a_small_error():
    pixels = tensor(generate_sample_images(3))
    dictionary = PatchDictionary(16)
    fit_patch_dictionary(dictionary, pixels, seed=0)
    images = pixels.permute(0, 3, 1, 2) / 255
    assert 0 < (dictionary(images) - images).abs().mean() < 0.05
