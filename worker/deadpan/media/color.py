"""Converting an image to RGB as a viewer would, including 16-bit and transparent images."""

import numpy as np
from PIL import Image

_SAMPLE_SIZE = (768, 768)
_MIN_VISIBLE_ALPHA = 32
_MIN_CONTRAST = 40
_MAX_HIDDEN_OUTLINE_FRACTION = 0.05


def convert_to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, _select_background(image)), image).convert("RGB")


def _select_background(image: Image.Image) -> str:
    """Return the first of white, black and grey that contrasts with the outline of the opaque pixels.

    The outline is weighed rather than the area, because letters have more outline than the shapes beside them.
    """
    sample = image.convert("LA")
    sample.thumbnail(_SAMPLE_SIZE, Image.Resampling.BOX)
    is_visible = np.asarray(sample.getchannel("A")) >= _MIN_VISIBLE_ALPHA
    padded = np.pad(is_visible, 1, "edge")
    is_interior = padded[:-2, 1:-1] & padded[2:, 1:-1] & padded[1:-1, :-2] & padded[1:-1, 2:]
    luminance = np.asarray(sample.getchannel("L"))[is_visible & ~is_interior]
    max_hidden_count = _MAX_HIDDEN_OUTLINE_FRACTION * luminance.size
    if np.count_nonzero(luminance > 255 - _MIN_CONTRAST) <= max_hidden_count:
        return "white"
    return "black" if np.count_nonzero(luminance < _MIN_CONTRAST) <= max_hidden_count else "grey"
