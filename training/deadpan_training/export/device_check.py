"""A self-test inside a text graph, so that it also runs in Triton's libtorch backend."""

import torch
from torch import Tensor, nn


class DeviceCheckedEncoder(nn.Module):
    """Before its first result on a GPU, compares `encoder` with its CPU result. Triton's warm-up triggers that.

    `max_errors` is the largest L2 distance that each row may have from `expected_embeddings`.
    """

    sample_ids: Tensor
    expected_embeddings: Tensor
    max_errors: Tensor

    def __init__(self, encoder: nn.Module, sample_ids: Tensor, expected_embeddings: Tensor, max_errors: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.is_verified = False
        self.checked_device_type = "cuda"
        self.register_buffer("sample_ids", sample_ids)
        self.register_buffer("expected_embeddings", expected_embeddings)
        self.register_buffer("max_errors", max_errors)

    def forward(self, ids: Tensor) -> Tensor:
        if not self.is_verified and ids.device.type == self.checked_device_type:
            self.verify_device()
        embeddings: Tensor = self.encoder(ids)
        return embeddings

    @torch.jit.export
    def verify_device(self) -> None:
        errors = torch.linalg.vector_norm(self.encoder(self.sample_ids) - self.expected_embeddings, dim=1)
        # Negated, so that NaN fails.
        if not bool((errors <= self.max_errors).all()):
            raise RuntimeError(
                "the text encoder's result on this GPU differs from its result on a CPU: "
                "export it with --precision fp32 or --device cpu"
            )
        self.is_verified = True
