import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.text import compute_offset_map, prepare_text

MEANINGS = {"🙄": "annoyance"}
FRAGMENTS = [
    *"<>&@#:/\"'`()[]!. \n\r", "<p>", "</p>", "<br/>", "<blockquote>", "</blockquote>", "<s>", "</s>", "<style>",
    "</style>", "<!--", "-->", "<a href='", "&gt;", "&#10;", "> ", "/s", "#FeelingSad", "@sam", "https://a.example",
    "a.com", ":joy:", "🙄", "\u200d", "e\u0301", "…", "ᴀ", "lоvе", "word", "\ud83d", "ㄱㅏ",
]  # fmt: skip
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.characters(), max_size=40).map("".join)


@pytest.mark.parametrize(
    ("text", "part", "expected"),
    [
        ("Hello.  Oh   good, a queue", "Oh good", "Oh   good"),
        ("> quoted\n\n🙄🙄🙄 so fun /s", "so fun", "so fun"),
        ("wait… <b>fish</b> &amp; chips", "fish & chips", "fish</b> &amp; chips"),
        ("ask @sam-b at https://a.example/long!", "@user at http", "@sam-b at https://a.example/long"),
        ("fine :rolling_eyes: ok", "🙄 annoyance", ":rolling_eyes:"),
        ("so ʟᴏᴠᴇʟʏ #FeelingSad now", "lovely feeling sad", "ʟᴏᴠᴇʟʏ #FeelingSad"),
        ("等一下…真好。再见", "真好。", "真好。"),
    ],
)
def test_part_of_the_model_input_maps_to_the_text_as_sent(text, part, expected):
    offset_map = compute_offset_map(text, MEANINGS)
    start = offset_map.model_input.index(part)
    assert text[slice(*offset_map.get_source_span(start, start + len(part)))] == expected


@given(TEXTS)
def test_map_covers_the_model_input_in_order(text):
    model_input, spans = compute_offset_map(text, MEANINGS)
    assert model_input == prepare_text(text, MEANINGS).model_input and len(spans) == len(model_input)
    assert all(0 <= start < end <= len(text) for start, end in spans)
    assert all(left[0] <= right[0] and left[1] <= right[1] for left, right in itertools.pairwise(spans))


@given(TEXTS, TEXTS)
def test_word_maps_to_itself(before, after):
    text = f"{before} zebra {after}"
    offset_map = compute_offset_map(text, MEANINGS)
    if (start := offset_map.model_input.find("zebra")) >= 0:
        assert "zebra" in text[slice(*offset_map.get_source_span(start, start + 5))]
