"""The scriptable encoders compute what the transformers library's do."""

import numpy as np
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.media import draw_scene
from tests.support.tiny import write_clip, write_siglip

from deadpan_training.artifacts.loading import build_member
from deadpan_training.artifacts.weights import encode_delta, read_tensors, write_tensors
from deadpan_training.config.members import TransformerRecipe
from deadpan_training.config.vision import ClipRecipe, SiglipRecipe
from deadpan_training.modeling.image.paired_weights import PairedTextEmbedder, load_image_tower
from deadpan_training.modeling.lora import SparseDeltaEmbedding, merge_adapters
from deadpan_training.trainers.inference import pad_batch


def build_transformer(tiny_assets, tensors=None, **fields):
    recipe = TransformerRecipe(
        architecture="transformer", name="a", encoder=str(tiny_assets.directory / "bert"), **fields
    )
    return build_member(recipe, tensors)


@torch.no_grad()
def test_packed_bert_layers_equal_transformers(tiny_assets):
    encoder = build_transformer(tiny_assets).encoder
    layer_outputs = []
    encoder.layers[0].register_forward_hook(lambda _layer, _inputs, output: layer_outputs.append(output))
    rows = [[2, 9, 8, 7, 1], [2, 5, 1]]
    encoder(pad_batch(rows))
    expected = [tiny_assets.bert(torch.tensor([row]), output_hidden_states=True).hidden_states[1][0] for row in rows]
    torch.testing.assert_close(layer_outputs[0][:8], torch.cat(expected), atol=1e-5, rtol=0)


@torch.no_grad()
def test_merging_adapters_preserves_the_output(tiny_assets):
    member = build_transformer(tiny_assets, lora_rank=2, tuned_words=9)
    ids = pad_batch([[2, 9, 8, 1]])
    member.encoder.last.expand.up.normal_()
    member.encoder.words.delta.normal_()
    expected = member(ids)
    merge_adapters(member)
    torch.testing.assert_close(member(ids), expected)


@given(st.lists(st.integers(0, 19), min_size=1, max_size=60), st.integers(1, 25))
def test_only_the_most_frequent_tokens_get_a_delta(ids, row_count):
    embedding = SparseDeltaEmbedding(torch.nn.Embedding(20, 3), row_count)
    all_ids = torch.arange(20)
    embedding.select_most_frequent(torch.tensor(ids))
    embedding.delta.data.fill_(1)
    has_delta = (embedding(all_ids) != embedding.base(all_ids)).any(1)
    counts = torch.tensor(ids).bincount(minlength=20)
    assert has_delta.sum() == min(row_count, 20)
    assert all(counts[has_delta].min() >= count for count in counts[~has_delta])


@torch.no_grad()
def test_embedding_deltas_are_stored_with_their_token_ids(tiny_assets, tmp_path):
    member = build_transformer(tiny_assets, tuned_words=5)
    initial_ids = member.encoder.words.token_ids.clone()
    member.initialize_vocabulary(["i love being ignored"] * 3)
    assert not torch.equal(member.encoder.words.token_ids, initial_ids)
    member.encoder.words.delta.normal_()
    write_tensors(encode_delta(member, member.load_pretrained_state()), tmp_path / "weights")
    loaded = build_transformer(tiny_assets, read_tensors(tmp_path / "weights"), tuned_words=5)
    ids = member.encoder.words.token_ids[None]
    torch.testing.assert_close(loaded(ids), member(ids))


@torch.no_grad()
def test_siglip_towers_equal_transformers(tmp_path):
    reference = write_siglip(tmp_path)
    recipe = SiglipRecipe(architecture="siglip", encoder=str(tmp_path))
    pixels = torch.tensor(np.stack([draw_scene(seed, (224, 224)) for seed in (1, 2)]))
    ids = pad_batch([[9, 8, 1], [5, 1]])
    padded_ids = torch.nn.functional.pad(ids.abs(), [0, 61], value=1).long()
    expected = reference(input_ids=padded_ids, pixel_values=pixels.permute(0, 3, 1, 2) / 127.5 - 1)
    torch.testing.assert_close(load_image_tower(recipe)(pixels), expected.image_embeds, atol=2e-3, rtol=0)
    torch.testing.assert_close(PairedTextEmbedder(recipe).encoder(ids), expected.text_embeds, atol=2e-3, rtol=0)


@torch.no_grad()
def test_scripted_clip_towers_equal_transformers(tmp_path):
    from transformers import CLIPImageProcessor

    reference = write_clip(tmp_path)
    recipe = ClipRecipe(architecture="clip", encoder=str(tmp_path))
    images = [draw_scene(seed, (224, 224)) for seed in (1, 2)]
    ids = pad_batch([[2, 9, 8, 7, 1], [2, 5, 1]])
    expected = reference(input_ids=ids.abs().long(), **CLIPImageProcessor()(images, return_tensors="pt"))
    image_embeddings = torch.jit.script(load_image_tower(recipe))(torch.tensor(np.stack(images)))
    text_embeddings = torch.jit.script(PairedTextEmbedder(recipe).encoder)(ids)
    torch.testing.assert_close(image_embeddings, expected.image_embeds, atol=1e-4, rtol=0)
    torch.testing.assert_close(text_embeddings, expected.text_embeds, atol=1e-4, rtol=0)


@settings(max_examples=25)
@given(rows=st.lists(st.lists(st.integers(3, 40), min_size=1, max_size=70), min_size=1, max_size=6))
def test_an_embedding_is_independent_of_its_batch(tiny_assets, rows):
    encoder = build_transformer(tiny_assets).encoder.requires_grad_(False)
    unbatched = torch.cat([encoder(pad_batch([row])) for row in rows])
    torch.testing.assert_close(encoder(pad_batch(rows)), unbatched, atol=1e-5, rtol=0)
