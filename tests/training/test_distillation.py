import pytest
import torch

from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.data.examples import Example
from deadpan_training.modeling.logits import LOGIT_COUNT
from deadpan_training.trainers import distillation
from deadpan_training.trainers.distillation import compute_teacher_outputs, fit_principal_components
from deadpan_training.trainers.inference import embed_texts
from deadpan_training.trainers.losses import RegressionTargets


def test_the_first_feature_is_the_direction_of_greatest_variance():
    coordinates = torch.linspace(-1, 1, 50)
    noise = torch.randn(50, 3, generator=torch.Generator().manual_seed(0)) / 100
    embeddings = coordinates[:, None] * torch.tensor([3.0, 4.0, 0.0]) + 7 + noise
    features = fit_principal_components(embeddings, 1)(embeddings)
    assert torch.corrcoef(torch.stack([features[:, 0], coordinates]))[0, 1].abs() > 0.999
    torch.testing.assert_close(features.square().mean(), torch.tensor(1.0))


def test_a_feature_with_zero_weight_adds_no_loss():
    targets = RegressionTargets(slice(-2, None), values=torch.tensor([[1.0, 5.0]]), weight=torch.tensor([[0.5, 0.0]]))
    outputs = torch.cat([torch.ones(1, LOGIT_COUNT), torch.tensor([[3.0, 0.0]])], 1)
    assert targets.compute_loss(outputs, torch.tensor([0])) == 0.5 * 2**2


def test_interrupted_teacher_inference_encodes_no_text_twice(tiny_model, tmp_path, monkeypatch):
    teacher = TrainedModel(tiny_model)
    examples = [Example("a", f"I love waiting {hours} hours") for hours in range(25)]
    encoded_texts = []

    def embed_until_interrupted(member, texts):
        if len(encoded_texts) == interrupt_after:
            raise KeyboardInterrupt
        encoded_texts.extend(texts)
        return embed_texts(member, texts)

    monkeypatch.setattr(distillation, "_TEXTS_PER_SHARD", 10)
    monkeypatch.setattr(distillation, "embed_texts", embed_until_interrupted)
    interrupt_after = 20
    with pytest.raises(KeyboardInterrupt):
        compute_teacher_outputs(teacher, examples, tmp_path)
    interrupt_after = None
    resumed = compute_teacher_outputs(teacher, examples, tmp_path)
    assert sorted(encoded_texts) == sorted(example.encoder_input for example in examples)

    [checkpoint_path] = tmp_path.iterdir()
    checkpoint_path.unlink()
    monkeypatch.undo()
    expected = compute_teacher_outputs(teacher, examples, tmp_path)
    torch.testing.assert_close(resumed.logits, expected.logits, atol=1e-4, rtol=0)
