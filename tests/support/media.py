"""Images and videos that the tests draw."""

import base64
import io
import random

import av
import numpy as np
import pillow_heif
from PIL import Image

from deadpan_training.data.screenshots import draw_post

pillow_heif.register_heif_opener()


def encode_image(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def create_image_bytes(format="PNG", colour=(200, 40, 40), size=(64, 48)):
    return encode_image(Image.new("RGB", size, colour), format)


def draw_screenshot(text, seed=0):
    return draw_post(text, random.Random(seed))


def draw_scene(seed, size=(160, 128)):
    blocks = np.random.default_rng(seed).integers(0, 256, (4, 5, 3), np.uint8)
    return Image.fromarray(blocks).resize(size, Image.Resampling.BICUBIC)


def create_video_bytes(scenes, format="mp4", frames_each=12, display_rotation=None):
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        stream = container.add_stream("libvpx" if format == "webm" else "mpeg4", 12)
        codec = stream.codec_context
        codec.width, codec.height = (side - side % 2 for side in scenes[0].size)
        codec.bit_rate = 2_000_000
        if display_rotation:
            stream.set_display_rotation(**display_rotation)
        for image in scenes:
            for _ in range(frames_each):
                container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return file.getvalue()


def create_inline_media(content):
    return {"data": base64.b64encode(content).decode()}
