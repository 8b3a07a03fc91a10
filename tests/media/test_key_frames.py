import io
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageFont, ImageOps
from tests.support.media import create_image_bytes, create_video_bytes, draw_scene, encode_image

from deadpan.media import limits
from deadpan.media.key_frames import create_thumbnail, extract_key_frames
from deadpan.media.limits import MediaError


def extract_single_frame(content):
    (frame,), is_video = extract_key_frames(content)
    assert frame.mode == "RGB" and not is_video
    return frame


def compute_distance(first, second):
    return np.abs(create_thumbnail(first).astype(int) - create_thumbnail(second)).mean()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF"])
def test_every_image_format_is_decoded(format):
    assert compute_distance(extract_single_frame(encode_image(draw_scene(1), format)), draw_scene(1)) < 8


def test_rotated_cmyk_and_16_bit_images_are_converted_as_displayed():
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (
        compute_distance(
            extract_single_frame(encode_image(draw_scene(1).rotate(90, expand=True), "JPEG", exif=exif)), draw_scene(1)
        )
        < 8
    )
    assert (
        compute_distance(extract_single_frame(encode_image(draw_scene(1).convert("CMYK"), "JPEG")), draw_scene(1)) < 8
    )
    image_16_bit = Image.fromarray(np.asarray(draw_scene(1).convert("L")).astype(np.uint16) * 257)
    assert (
        compute_distance(extract_single_frame(encode_image(image_16_bit)), draw_scene(1).convert("L").convert("RGB"))
        < 1
    )


@pytest.mark.parametrize("grey_level", [0, 255])
def test_text_on_a_transparent_background_stays_visible(grey_level):
    image = Image.new("RGBA", (64, 64), (grey_level, grey_level, grey_level, 0))
    image.paste((grey_level, grey_level, grey_level, 255), (16, 16, 48, 48))
    assert extract_single_frame(encode_image(image)).convert("L").getextrema() == (0, 255)


@pytest.mark.parametrize("size", [(1, 1), (3, 40_000), (4_000, 3_000)])
def test_extreme_sizes_are_bounded(size):
    frame = extract_single_frame(create_image_bytes(size=size))
    assert frame.width * frame.height <= 4 * limits.MAX_OCR_PIXELS and create_thumbnail(frame).shape == (224, 224, 3)


@pytest.mark.parametrize("format", ["mp4", "mov", "webm", "gif"])
def test_each_scene_gives_one_key_frame(format):
    scenes = [draw_scene(1), Image.new("RGB", draw_scene(1).size), draw_scene(2), draw_scene(3)]
    content = (
        encode_image(scenes[0], "GIF", save_all=True, append_images=scenes[1:])
        if format == "gif"
        else create_video_bytes(scenes, format)
    )
    frames, is_video = extract_key_frames(content)
    assert is_video and all(compute_distance(*pair) < 10 for pair in zip(frames, [scenes[0], *scenes[2:]], strict=True))


def test_a_long_video_is_sampled_to_its_end():
    frames, _ = extract_key_frames(create_video_bytes([draw_scene(1)] * 9 + [draw_scene(2)], frames_each=120))
    assert compute_distance(frames[-1], draw_scene(2)) < 10


@pytest.mark.parametrize(
    ("create_content", "code"),
    [
        (lambda: encode_image(draw_scene(1), "JPEG")[:900], "undecodable"),
        (lambda: create_video_bytes([draw_scene(1)])[:200], "undecodable"),
        (lambda: encode_image(draw_scene(1), "EPS"), "unsupported_format"),
        (lambda: b"#EXTM3U\n#EXTINF:1,\nother.mp4\n", "unsupported_format"),
        (io.BytesIO().getvalue, "unsupported_format"),
        (lambda: encode_image(Image.new("1", (9_000, 9_000))), "too_large"),
    ],
)
def test_invalid_media_error_code(create_content, code):
    with pytest.raises(MediaError) as raised:
        extract_key_frames(create_content())
    assert raised.value.code == code


@given(st.sampled_from(["JPEG", "PNG", "GIF", "WEBP"]), st.integers(0, 60), st.binary(min_size=1, max_size=3))
def test_corrupt_bytes_give_frames_or_a_media_error(format, offset, corruption):
    content = create_image_bytes(format)
    with suppress(MediaError):
        assert extract_key_frames(content[:offset] + corruption + content[offset + len(corruption) :])[0]


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_truncated_jpeg_is_read_only_if_little_is_missing(mode, progressive):
    content = encode_image(draw_scene(1, (640, 480)).convert(mode), "JPEG", progressive=progressive)
    for missing_byte_count in range(1, 100, 7):
        assert compute_distance(extract_single_frame(content[:-missing_byte_count]), extract_single_frame(content)) < 2
    with pytest.raises(MediaError, match="cut short"):
        extract_key_frames(content[: len(content) // 3])


@pytest.mark.parametrize("colors", [["white"], ["black"], ["yellow"], ["white", "black"]])
@pytest.mark.parametrize("shape_color", ["orangered", "navy"])
def test_letters_on_transparency_contrast_with_the_background_beside_a_shape(colors, shape_color):
    image = Image.new("RGBA", (600, 400))
    draw = ImageDraw.Draw(image)
    draw.ellipse((300, 100, 590, 390), shape_color)
    for index, color in enumerate(colors):
        draw.text((10, 10 + 50 * index), "best day ever", color, ImageFont.load_default(36))
    luminance = np.asarray(extract_single_frame(encode_image(image)).convert("L"), int)
    for index in range(len(colors)):
        assert np.abs(luminance[10 + 50 * index : 60 + 50 * index, :290] - luminance[0, 0]).max() > 90


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("hflip", [False, True])
def test_video_is_rotated_and_mirrored_by_its_display_matrix(degrees, hflip):
    content = create_video_bytes([draw_scene(1)], display_rotation={"degrees": degrees, "hflip": hflip})
    rotated = draw_scene(1).rotate(degrees, expand=True)
    (frame,), _ = extract_key_frames(content)
    assert compute_distance(frame, ImageOps.mirror(rotated) if hflip else rotated) < 10
