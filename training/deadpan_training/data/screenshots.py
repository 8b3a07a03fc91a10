"""Synthetic screenshots and memes: images that add no information to their text."""

import random
import textwrap

from PIL import Image, ImageDraw, ImageFont

# Background and text colors.
_THEMES = [
    ("white", "black"),
    ("black", "white"),
    ("#15202b", "#e7e9ea"),
    ("#f0f2f5", "#1c1e21"),
    ("#fff3c4", "#402000"),
]


def draw_post(text: str, rng: random.Random, background: Image.Image | None = None) -> Image.Image:
    """Return `text` rendered in a random size and layout, on `background` or on a solid color."""
    font = ImageFont.load_default(rng.randint(20, 40))
    lines = "\n".join(textwrap.wrap(text, rng.randint(18, 46)))
    _, _, width, height = ImageDraw.Draw(Image.new("L", (1, 1))).multiline_textbbox((0, 0), lines, font)
    left = rng.randint(12, 80)
    top = rng.randint(12, 200)
    size = (int(width) + 2 * left, int(height) + top + rng.randint(16, 200))
    background_color, text_color = ("black", "white") if background else rng.choice(_THEMES)
    image = background.resize(size) if background else Image.new("RGB", size, background_color)
    ImageDraw.Draw(image).multiline_text(
        (left, top),
        lines,
        text_color,
        font,
        align=rng.choice(["left", "center"]),
        stroke_width=2 if background else 0,
        stroke_fill=background_color,
    )
    return image
