"""Decoding an item into upright RGB key frames. It runs in a subprocess, which may hang or crash."""

import io
import itertools
import math
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from deadpan.media import limits
from deadpan.media.color import convert_to_rgb
from deadpan.media.jpeg import load_jpeg
from deadpan.media.limits import MediaError

if TYPE_CHECKING:
    from av import VideoFrame

Pixels = NDArray[np.uint8]

pillow_heif.register_heif_opener()
# Pillow's other formats include one that starts Ghostscript.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF")
# A playlist inside uploaded bytes could otherwise name other files.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,webm", "protocol_whitelist": "none"}
_MP4_BOX_TYPES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_MAX_DECODED_FRAMES = 900
# The mean absolute difference of two downscaled greyscale frames, out of 255, that counts as a scene change.
_SCENE_CHANGE_THRESHOLD = 1.5


def extract_key_frames(content: bytes) -> tuple[list[Image.Image], bool]:
    """Return the key frames, and whether the item is a video or an animation. Raises MediaError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            frames = list(_sample_frames(content))
    except MediaError:
        raise
    except Image.DecompressionBombError, MemoryError:
        raise _create_pixel_limit_error() from None
    except Exception as error:
        raise MediaError("undecodable", f"the file is damaged or cut short ({type(error).__name__})") from None
    if not frames:
        raise MediaError("undecodable", "the video has no frames")
    return _select_key_frames(frames), len(frames) > 1


def create_thumbnail(frame: Image.Image) -> Pixels:
    return np.asarray(frame.resize((limits.THUMBNAIL_SIDE,) * 2, Image.Resampling.BICUBIC))


def _sample_frames(content: bytes) -> Iterator[Image.Image]:
    try:
        image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        if content[4:8] not in _MP4_BOX_TYPES and not content.startswith(b"\x1a\x45\xdf\xa3"):
            raise MediaError("unsupported_format", "not JPEG, PNG, WebP, GIF, AVIF, HEIC, MP4, MOV or WebM") from None
        yield from _sample_video_frames(content)
        return
    _check_size(*image.size)
    image.draft(None, _compute_ocr_size(*image.size))
    if image.format in ("JPEG", "MPO"):
        image = load_jpeg(image, content)
    # A phone's JPEG or HEIC may carry previews and depth maps as further frames.
    frame_count = 1 if image.format in ("MPO", "HEIF") else getattr(image, "n_frames", 1)
    if frame_count > limits.MAX_ANIMATION_FRAMES:
        raise MediaError("too_large", f"over {limits.MAX_ANIMATION_FRAMES} frames")
    step = math.ceil(frame_count / limits.SAMPLED_FRAMES)
    for frame in itertools.islice(ImageSequence.Iterator(image), 0, frame_count, step) if frame_count > 1 else [image]:
        _check_size(*frame.size)
        yield _resize_for_ocr(convert_to_rgb(ImageOps.exif_transpose(frame)))


def _sample_video_frames(content: bytes) -> Iterator[Image.Image]:
    import av

    with av.open(io.BytesIO(content), "r", container_options=_CONTAINER_OPTIONS) as container:
        if not container.streams.video:
            raise MediaError("unsupported_format", "the file has no picture")
        stream = container.streams.video[0]
        _check_size(stream.codec_context.width, stream.codec_context.height)
        # Demuxing is cheap, and WebM often states neither a length nor a frame count.
        packets = [packet for packet in container.demux(stream) if packet.size]
        sample_indices = set(np.linspace(0, len(packets) - 1, limits.SAMPLED_FRAMES).round().astype(int).tolist())
        keyframe_indices = sorted({0, *(index for index, packet in enumerate(packets) if packet.is_keyframe)})
        # To bound the decoding work, a sample is at most this many frames after its codec keyframe.
        max_offset = _MAX_DECODED_FRAMES // min(len(keyframe_indices), len(sample_indices) or 1)
        for start, end in itertools.pairwise([*keyframe_indices, len(packets)]):
            if offsets := {min(index - start, max_offset) for index in sample_indices if start <= index < end}:
                stream.codec_context.flush_buffers()
                segment = [*packets[start : min(end, start + max(offsets) + 1)], None]
                decoded = (frame for packet in segment for frame in stream.codec_context.decode(packet))
                for offset, frame in enumerate(decoded):
                    if offset in offsets:
                        _check_size(frame.width, frame.height)
                        width, height = _compute_ocr_size(frame.width, frame.height)
                        pixels = frame.to_ndarray(format="rgb24", width=width, height=height)
                        yield _apply_display_matrix(Image.fromarray(pixels), frame)


def _apply_display_matrix(image: Image.Image, frame: VideoFrame) -> Image.Image:
    """A matrix with a negative determinant is a vertical flip, followed by `frame.rotation`."""
    if side_data := frame.side_data.get("DISPLAYMATRIX"):
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)
        if np.linalg.det(matrix[:2, :2]) < 0:
            image = ImageOps.flip(image)
    return image.rotate(frame.rotation, expand=True)


def _resize_for_ocr(image: Image.Image) -> Image.Image:
    return image.resize(_compute_ocr_size(*image.size), Image.Resampling.BICUBIC, reducing_gap=2)


def _compute_ocr_size(width: int, height: int) -> tuple[int, int]:
    """Return the size for OCR. A long screenshot gets a larger area, so that its text stays legible."""
    aspect_ratio = max(width, height) / min(width, height)
    scale = min(1, math.sqrt(limits.MAX_OCR_PIXELS * min(max(aspect_ratio / 2, 1), 4) / (width * height)))
    return max(1, min(round(width * scale), 16_000)), max(1, min(round(height * scale), 16_000))


def _select_key_frames(frames: list[Image.Image]) -> list[Image.Image]:
    """Farthest-point sampling, from the frame with the highest variance. Blank frames are excluded."""
    downscaled = np.array([np.asarray(frame.convert("L").resize((48, 48)), np.float32).ravel() for frame in frames])
    deviation = downscaled.std(1)
    selected = [int(deviation.argmax())]
    while len(selected) < limits.MAX_KEY_FRAMES:
        distance = np.abs(downscaled[:, None] - downscaled[selected]).mean(2).min(1) * (deviation > 1)
        if distance.max() < _SCENE_CHANGE_THRESHOLD:
            break
        selected.append(int(distance.argmax()))
    return [frames[index] for index in sorted(selected)]


def _check_size(width: int, height: int) -> None:
    if width * height > limits.MAX_PIXELS:
        raise _create_pixel_limit_error()


def _create_pixel_limit_error() -> MediaError:
    return MediaError("too_large", f"over {limits.MAX_PIXELS // 10**6} megapixels")
