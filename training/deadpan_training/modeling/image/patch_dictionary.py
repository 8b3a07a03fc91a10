"""Image reconstruction by sparse coding over a dictionary of 8×8 patches.

"Research on Sarcasm Detection Technology Based on Image-Text Fusion" only cites its dictionary method (FDL). This one
runs a fixed number of ISTA iterations inside the graph, so that training and serving compute the same codes.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_PATCH_SIZE = 8


class PatchDictionary(nn.Module):
    """Maps images [count, 3, height, width] in [0, 1] to their reconstructions."""

    atoms: Tensor
    step_size: Tensor

    def __init__(self, atom_count: int) -> None:
        super().__init__()
        self.patch_size = _PATCH_SIZE
        self.l1_penalty = 0.1
        self.iteration_count = 20
        self.register_buffer("atoms", torch.zeros(atom_count, 3 * _PATCH_SIZE**2))
        self.register_buffer("step_size", torch.ones(()))

    def forward(self, images: Tensor) -> Tensor:
        patches, means = self.extract_patches(images)
        codes = patches.new_zeros([patches.size(0), patches.size(1), self.atoms.size(0)])
        for _ in range(self.iteration_count):
            codes = codes + self.step_size * (patches - codes @ self.atoms) @ self.atoms.T
            codes = codes.sign() * (codes.abs() - self.step_size * self.l1_penalty).clamp(min=0)
        reconstructed = (codes @ self.atoms + means).transpose(1, 2)
        return functional.fold(reconstructed, images.shape[2:], self.patch_size, stride=self.patch_size).clamp(0, 1)

    def extract_patches(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean-centered patches [count, patches, values], and their means."""
        patches = functional.unfold(images, self.patch_size, stride=self.patch_size).transpose(1, 2)
        means = patches.mean(2, keepdim=True)
        return patches - means, means
