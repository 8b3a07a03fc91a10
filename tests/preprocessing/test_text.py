import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.cues import find_cues
from deadpan.preprocessing.tags import remove_label_tags
from deadpan.preprocessing.text import prepare_text
from deadpan.preprocessing.tokenization import PADDING, ByteTokenizer, EncoderInput, SubwordTokenizer, pad_token_ids
from deadpan_training.data.emoji_meanings import build_meanings

MEANINGS = build_meanings([])


def get_model_input(text):
    return prepare_text(text, MEANINGS).model_input


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("@USER @USER so <link> good", "@user so http good"),
        ("<user> it ' s # great !", "@user it's #great!"),
        ("mail a@b.co, or @sam, now", "mail a@b.co, or @user, now"),
        ("SOOOOOO good!!!!!!", "SOOO good!!!"),
        ("fish &amp;amp; chips", "fish & chips"),
        ("dead💀💀💀💀", "dead 💀💀 laughter"),
        ("fine 🙃", "fine 🙃 irony"),
        ("👩🏽\u200d💻", "👩\u200d💻 woman technologist"),
    ],
)
def test_normalisation_unifies_spellings_and_keeps_style(text, expected):
    assert get_model_input(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "so\u200b good",
        "so\u00a0good",
        "ｓｏ ｇｏｏｄ",
        "so good\x00",
        "\ufeffso\r\ngood",
        "so good\ud83d",
        "\u202bso good",
    ],
)
def test_invisible_characters_are_removed(text):
    assert get_model_input(text) == "so good"


@pytest.mark.parametrize("text", ["great idea /s", "Great idea. /S", "so fun #sarcasm", "#Sarcasm What a day", "/s"])
def test_sarcasm_tag_is_detected(text):
    assert prepare_text(text, {}).has_sarcasm_tag


@pytest.mark.parametrize(
    "text",
    [
        "you forgot the /s",
        "a paper on #sarcasm",
        "it runs at 5 m/s",
        "see http://a.example/s",
        "#sarcasm is hard to detect",
    ],
)
def test_mentioned_tag_is_not_a_sarcasm_tag(text):
    assert not prepare_text(text, {}).has_sarcasm_tag


def test_cues_are_found():
    cues = find_cues(prepare_text('SUCH a "great" daaay!! 🙄🙄 :) #blessed', MEANINGS))
    assert set(cues) == {
        "capitals", "scare_quotes", "stretched_letters", "repeated_punctuation", "emoji",
        "repeated_emoji", "ironic_emoji", "emoticon", "hashtag",
    }  # fmt: skip
    assert find_cues(prepare_text("The bus comes at 10:30.", MEANINGS)) == []


@given(st.text(st.characters() | st.sampled_from([*"@#/&;<> s'\"", "\u200d", "😂", "\ud83d"])))
def test_any_text_is_prepared_to_clean_utf8(text):
    prepared = prepare_text(remove_label_tags(text), MEANINGS)
    assert prepared.model_input.encode().decode() == prepared.model_input.strip()
    assert "\x00" not in prepared.model_input and len(set(find_cues(prepared))) == len(find_cues(prepared))


@given(st.text(max_size=300), st.integers(4, 64))
def test_windows_cover_the_whole_text(text, length):
    (windows,) = ByteTokenizer().encode_windows([EncoderInput(text)], length)
    assert b"".join(windows) == f" {text.lower()} ".encode() and max(map(len, windows)) <= length


def test_each_subword_window_has_special_tokens(tiny_assets):
    tokenizer = SubwordTokenizer((tiny_assets.directory / "bert" / "tokenizer.json").read_text())
    (windows,) = tokenizer.encode_windows([EncoderInput("love " * 50)], 16)
    assert sum(len(window) - 2 for window in windows) == 50
    assert all((window[0], window[-1]) == (2, 1) for window in windows)
    assert pad_token_ids([[5]], 3).tolist() == [[5, PADDING, PADDING]]
