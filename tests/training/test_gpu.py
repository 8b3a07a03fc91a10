"""A GPU computes what a CPU does. If there is one, the other training tests use it too."""

import copy

import pytest
import torch
from tests.support.tiny import generate_labelled_posts

from deadpan import Scorer
from deadpan.settings import BuildSettings
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.export.repository import export_model
from deadpan_training.modeling.text.bert import BertEncoder
from deadpan_training.trainers.inference import pad_batch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("head_dim", [32, 64, 26])
@pytest.mark.parametrize("lengths", [[1], [5, 128, 1, 64, 65, 33, 2]])
def test_embeddings_and_gradients_equal_the_cpu(head_dim, lengths):
    torch.manual_seed(0)
    cpu_encoder = BertEncoder(50, 128, 2 * head_dim, 96, 2, 3, 1e-12).requires_grad_()
    for table in (cpu_encoder.words, cpu_encoder.positions):
        table.weight.data.normal_()
    gpu_encoder = copy.deepcopy(cpu_encoder).cuda()
    ids = pad_batch([torch.randint(50, [length]).tolist() for length in lengths])
    output_gradient = torch.randn(len(lengths), 2 * head_dim)

    def compute_outputs(encoder, device):
        embeddings = encoder(ids.to(device))
        with torch.inference_mode():
            inference_embeddings = encoder(ids.to(device))
        gradients = torch.autograd.grad(embeddings, list(encoder.parameters()), output_gradient.to(device))
        return inference_embeddings, embeddings, *gradients

    expected = compute_outputs(cpu_encoder, "cpu")
    torch.testing.assert_close(compute_outputs(gpu_encoder, "cuda"), expected, atol=1e-3, rtol=0, check_device=False)


def test_fp16_verdicts_equal_the_cpu_and_are_independent_of_the_batch(tiny_model, tiny_scorer, tmp_path):
    export_model(TrainedModel(tiny_model), tmp_path, BuildSettings(device="gpu"))
    posts = [
        *generate_labelled_posts(200, 5),
        "🙃",
        "i love waiting " * 300,
        {"text": "great", "context": ["it broke"]},
    ]

    def get_probabilities(verdicts):
        return [verdict["sarcasm"]["probability"] for verdict in verdicts]

    with Scorer(tmp_path) as scorer:
        batched = get_probabilities(scorer.score_many(posts))
        unbatched = get_probabilities(map(scorer.score, posts))
    assert batched == pytest.approx(get_probabilities(tiny_scorer.score_many(posts)), abs=0.01)
    assert batched == pytest.approx(unbatched, abs=0.01)
