"""A peer: a model's own text encoder in ONNX Runtime int8. As is usual there, it pads, and has no early exit."""

import tempfile
import warnings
from pathlib import Path

import onnxruntime
import torch
from onnxruntime.quantization import quant_pre_process, quantize_dynamic
from torch import nn
from torch.nn import functional


class PaddedEncoder(nn.Module):
    """Computes what `encoder` does at its last layer, in operators that ONNX has."""

    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, ids):
        encoder = self.encoder
        is_separator = (ids == encoder.separator_id).long()
        is_context = (is_separator.cumsum(1) > is_separator)[..., None].float()
        is_token = (ids >= 0).float()
        tokens = encoder.words(ids.clamp(min=0)) + encoder.positions.weight[: ids.size(1)]
        tokens = encoder.norm(tokens + is_context * encoder.context_offset)
        key_mask = (is_token[:, None, None, :] - 1) * 1e4
        for layer in encoder.layers:
            tokens = run_layer(layer, tokens, tokens, key_mask)
        is_post = is_token[..., None] * (1 - is_context)
        means = (tokens * is_post).sum(1, keepdim=True) / is_post.sum(1, keepdim=True)
        return run_layer(encoder.last, means, tokens, key_mask)[:, 0]


def run_layer(layer, queries, tokens, key_mask):
    def split_heads(values):
        return values.reshape(values.size(0), values.size(1), layer.head_count, -1).transpose(1, 2)

    keys, values = layer.key_value(tokens).split(layer.query.out_features, 2)
    heads = functional.scaled_dot_product_attention(*map(split_heads, (layer.query(queries), keys, values)), key_mask)
    hidden = layer.attention_norm(queries + layer.merge(heads.transpose(1, 2).flatten(2)))
    return layer.output_norm(hidden + layer.contract(functional.gelu(layer.expand(hidden))))


def load_onnx_encoder(encoder):
    """Return a single-threaded, thread-safe function from padded token ids to embeddings."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        path = Path(directory) / "encoder.onnx"
        torch.onnx.export(
            PaddedEncoder(encoder).eval(),
            (torch.ones(2, 8, dtype=torch.int32),),
            path,
            input_names=["ids"],
            dynamic_axes={"ids": {0: "texts", 1: "length"}},
            dynamo=False,
        )
        quant_pre_process(path, path, skip_symbolic_shape=True)
        # Without VNNI, 8-bit weights would saturate. The range does not affect the speed.
        quantize_dynamic(path, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
        session = onnxruntime.InferenceSession(path, options)
    return lambda ids: session.run(None, {"ids": ids})[0]
