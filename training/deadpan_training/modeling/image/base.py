"""The base class of image encoders."""

from torch import nn


class ImageEncoder(nn.Module):
    """Scriptable. Its `forward(pixels)` maps uint8 [images, 224, 224, 3] to fp32 [images, embedding_dim]."""

    def get_trained_module(self) -> nn.Module:
        """Return the submodule whose state a trained model stores. The other weights are pretrained."""
        return nn.Identity()
