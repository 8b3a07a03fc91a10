"""Running text encoders during training, with the worker's window pooling and context pooling."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from deadpan.observability.console import track_progress
from deadpan.preprocessing.context import build_encoder_inputs, pool_context
from deadpan.preprocessing.tokenization import EncoderInput, pad_token_ids
from deadpan.preprocessing.windows import batch_windows, pool_windows
from deadpan.samples import SAMPLE_TEXTS
from deadpan_training.data.examples import Example
from deadpan_training.modeling.text.base import TextClassifier, TextEmbedder
from deadpan_training.trainers.devices import freeze_encoder, move_to_best_device

_WINDOWS_PER_BATCH = {"cpu": 48, "cuda": 1_024}


def pad_batch(rows: Sequence[Sequence[int]]) -> Tensor:
    """Return the rows of token ids, padded to the longest."""
    return torch.from_numpy(pad_token_ids(rows, max(map(len, rows))))


def build_calibration_input(embedder: TextEmbedder) -> Tensor:
    """Return a batch of typical token ids, for int8 calibration."""
    return pad_batch(embedder.tokenize_first_windows(SAMPLE_TEXTS))


def freeze_embedder[Embedder: TextEmbedder](embedder: Embedder) -> Embedder:
    """Apply `freeze_encoder` to the embedder's encoder, and return the embedder."""
    freeze_encoder(embedder.encoder, build_calibration_input(embedder))
    return embedder


@torch.no_grad()
def embed_texts(embedder: TextEmbedder, inputs: Sequence[EncoderInput], description: str = "Encoding") -> Tensor:
    """Return fp32 CPU embeddings [len(inputs), embedding_dim]. `description` labels the progress bar."""
    device = move_to_best_device(embedder.eval())
    windows_by_text = embedder.create_tokenizer().encode_windows(inputs, embedder.window_length)
    batches = batch_windows(windows_by_text, _WINDOWS_PER_BATCH[device.name])
    with device.autocast():
        outputs = [
            embedder.encoder(pad_batch(batch.windows).to(device.name)).float().cpu().numpy()
            for batch in track_progress(batches, description)
        ]
    return torch.from_numpy(pool_windows(batches, outputs, len(inputs)))


@torch.no_grad()
def predict_logits(member: TextClassifier, inputs: Sequence[EncoderInput], description: str = "Predicting") -> Tensor:
    """Return CPU logits [len(inputs), logit count]."""
    embeddings = embed_texts(member, inputs, description)
    logits: Tensor = member.head(embeddings.to(next(member.head.parameters()).device))
    return logits.cpu()


def encode_posts_and_contexts(
    examples: Sequence[Example], encode: Callable[[list[EncoderInput]], Tensor], joint_context: bool
) -> Tensor:
    """Return [2, len(examples), dim]: `encode`'s row for each post, and its pooled context or zeros.

    `encode` is called once, on the distinct inputs.
    """
    inputs_by_example = [build_encoder_inputs(example.text, example.context, joint_context) for example in examples]
    distinct_inputs = sorted({item for inputs in inputs_by_example for item in inputs})
    outputs = encode(distinct_inputs)
    indices = {item: index for index, item in enumerate(distinct_inputs)}
    posts = outputs[[indices[inputs[0]] for inputs in inputs_by_example]]
    contexts = torch.zeros_like(posts)
    for row, (_, *messages) in enumerate(inputs_by_example):
        if messages:
            contexts[row] = torch.from_numpy(pool_context(outputs[[indices[item] for item in messages]].numpy()))
    return torch.stack([posts, contexts])
