"""Variable-length attention over texts that are packed end to end as [rows, hidden_dim], without padding."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class LengthBucket(NamedTuple):
    """Texts of similar length, padded to a [texts, length] grid for one attention call."""

    query_rows: Tensor
    """The packed row of each query in the grid."""
    output_indices: Tensor
    """The flat indices of `query_rows` that are not padding."""
    key_rows: Tensor
    """The packed row of each key in the grid."""
    key_mask: Tensor
    """Added to the attention scores: -inf where `key_rows` is padding."""


class Packing(NamedTuple):
    """The boundaries of the texts in the packed queries and keys."""

    query_offsets: Tensor
    """The first row of each text, and then the end of the last."""
    key_offsets: Tensor
    max_length: int
    buckets: list[LengthBucket]
    """Empty if a GPU kernel reads the packed rows directly."""


def build_packing(lengths: Tensor, head_dim: int) -> tuple[Packing, int]:
    """Return the packing for descending `lengths`, and how many unused rows must follow the last text."""
    offsets = functional.pad(lengths.cumsum(0), [1, 0]).int()
    # The private GPU kernel is for inference only, because its gradients are untested.
    if lengths.is_cuda and head_dim % 8 == 0 and not torch.is_grad_enabled():
        return Packing(offsets, offsets, int(lengths[0]), torch.jit.annotate(list[LengthBucket], [])), 0
    # oneDNN compiles a kernel for each new shape, so the row count is rounded up.
    row_count = int(offsets[-1])
    padding_row_count = -row_count % (4 if row_count < 256 else 32)
    return Packing(offsets, offsets, int(lengths[0]), _build_buckets(lengths, padding_row_count)), padding_row_count


def build_single_query_packing(packing: Packing) -> Packing:
    """Return a packing with the same keys and one query per text."""
    buckets: list[LengthBucket] = []
    first_text = 0
    for bucket in packing.buckets:
        indices = torch.arange(bucket.key_rows.size(0), device=bucket.key_rows.device)
        buckets.append(LengthBucket(first_text + indices[:, None], indices, bucket.key_rows, bucket.key_mask))
        first_text += indices.size(0)
    query_offsets = torch.arange(packing.key_offsets.size(0), dtype=torch.int32, device=packing.key_offsets.device)
    return Packing(query_offsets, packing.key_offsets, packing.max_length, buckets)


def compute_attention(queries: Tensor, keys_and_values: Tensor, head_count: int, packing: Packing) -> Tensor:
    """Return multi-head attention within each text, in the shape of `queries`."""
    if len(packing.buckets) == 0:
        return _compute_varlen_attention(queries, keys_and_values, head_count, packing)
    outputs = []
    for bucket in packing.buckets:
        query = _gather_heads(queries, bucket.query_rows, head_count)
        key, value = _gather_heads(keys_and_values, bucket.key_rows, 2 * head_count).chunk(2, dim=1)
        if query.dtype == torch.bfloat16 and not query.is_cuda:
            output = _compute_float32_attention(query, key, value, bucket.key_mask)
        else:
            output = functional.scaled_dot_product_attention(query, key, value, bucket.key_mask.to(query.dtype))
        outputs.append(output.transpose(1, 2).reshape(-1, queries.size(1)).index_select(0, bucket.output_indices))
    return torch.cat(outputs) if len(outputs) > 1 else outputs[0]


def _compute_varlen_attention(queries: Tensor, keys_and_values: Tensor, head_count: int, packing: Packing) -> Tensor:
    """Calls the memory-efficient kernel directly. torch would select cuDNN's, which compiles for each new shape."""
    query = queries.view(1, queries.size(0), head_count, -1)
    key, value = keys_and_values.view(1, keys_and_values.size(0), 2 * head_count, -1).chunk(2, dim=2)
    max_length = packing.max_length
    output: Tensor = torch.ops.aten._efficient_attention_forward(
        query, key, value, None, packing.query_offsets, packing.key_offsets, max_length, max_length, 0.0, 0
    )[0]
    return output.view_as(queries)


@torch.jit.unused
def _compute_float32_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """For CPU training, where the fused kernel's backward pass is several times slower in bfloat16."""
    with torch.autocast("cpu", enabled=False):
        return functional.scaled_dot_product_attention(query.float(), key.float(), value.float(), mask)


def _gather_heads(packed: Tensor, rows: Tensor, head_count: int) -> Tensor:
    """Return [texts, head_count, length, head_dim] for the [texts, length] grid `rows`."""
    gathered = packed.index_select(0, rows.flatten())
    return gathered.view(rows.size(0), rows.size(1), head_count, -1).transpose(1, 2)


def _build_buckets(lengths: Tensor, padding_row_count: int) -> list[LengthBucket]:
    """Length bucketing. Keys are padded to a multiple of 16, which makes CPU attention nearly twice as fast."""
    sizes: list[int] = torch.unique_consecutive((lengths + 15) // 16, return_counts=True)[1].tolist()
    buckets: list[LengthBucket] = []
    starts = lengths.cumsum(0) - lengths
    # TorchScript's zip has no `strict`.
    for bucket_lengths, bucket_starts in zip(lengths.split(sizes), starts.split(sizes)):  # noqa: B905
        max_length = int(bucket_lengths[0])
        positions = torch.arange(max_length + -max_length % 16, device=lengths.device)
        mask = positions < bucket_lengths[:, None]
        rows = bucket_starts[:, None] + positions * mask
        output_indices = mask[:, :max_length].flatten().nonzero().squeeze(1)
        if len(buckets) == len(sizes) - 1:
            output_indices = functional.pad(output_indices, [0, padding_row_count])
        key_mask = mask[:, None, None, :].float().log()
        buckets.append(LengthBucket(rows[:, :max_length].contiguous(), output_indices, rows, key_mask))
    return buckets
