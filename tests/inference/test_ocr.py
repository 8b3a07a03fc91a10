import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from tests.support.media import draw_screenshot

from deadpan.inference.readers.ocr import Reader


@pytest.fixture(scope="module")
def run_ocr():
    reader = Reader(confidence=0.8, detection_side=640)
    return lambda image: reader(np.asarray(image)).tobytes().decode()


@pytest.mark.parametrize("size", [(1, 1), (16_000, 13), (16_000, 200), (13, 4_000), (31, 31)])
def test_blank_image_of_any_shape_has_no_text(run_ocr, size):
    assert run_ocr(Image.new("RGB", size, "white")) == "\n"


def test_long_screenshot_is_read_to_its_end(run_ocr):
    page = Image.new("RGB", (700, 5_000), "white")
    page.paste(draw_screenshot("the first message"), (0, 0))
    page.paste(draw_screenshot("and the final reply"), (0, 4_600))
    assert run_ocr(page).split() == ["the", "first", "message", "and", "the", "final", "reply"]


def draw_texts(texts, borders=()):
    image = Image.new("RGB", (800, 500), "white")
    draw = ImageDraw.Draw(image)
    for position, text in texts.items():
        draw.multiline_text(position, text, "black", ImageFont.load_default(30))
    for border in borders:
        draw.line(border, "black", 4)
    return image


VERTICAL_BORDER = (400, 0, 400, 500)
HORIZONTAL_BORDER = (0, 250, 800, 250)


@pytest.mark.parametrize(
    ("texts", "borders"),
    [
        ({(30, 100): "first line\nsecond line", (450, 100): "third line\nfourth line"}, []),
        ({(30, 30): "first", (30, 420): "second", (450, 30): "third", (450, 420): "fourth"}, [VERTICAL_BORDER]),
        (
            {(30, 150): "first", (450, 30): "second", (30, 420): "third", (450, 300): "fourth"},
            [VERTICAL_BORDER, HORIZONTAL_BORDER],
        ),
        ({(330, 20): "the title line", (30, 200): "first\nsecond", (450, 200): "third\nfourth"}, []),
        ({(30, 30): "first", (600, 80): "second", (30, 130): "third", (600, 180): "fourth"}, []),
    ],
    ids=["columns", "panels", "grid", "title", "chat"],
)
def test_text_is_read_in_reading_order(run_ocr, texts, borders):
    assert run_ocr(draw_texts(texts, borders)).split() == " ".join(texts.values()).split()
