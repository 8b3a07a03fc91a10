import pytest
from hypothesis import given
from hypothesis import strategies as st
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from deadpan.preprocessing.language import (
    LanguageCheck,
    load_language_detector,
    normalize_language_tag,
)

TEXTS = {
    "en": "I would love to know what they were thinking",
    "hi-Latn": "yaar aaj ka din bahut kharab tha",
    "id": "aku lagi makan di rumah teman, enak banget emang",
    "es": "Hoy hace un día precioso y vamos a la playa con los niños",
    "ar": "ما أجمل الزحام في هذا الصباح",
    "zh": "今天又加班到半夜，真是太开心了",
    "de": "Heute ist wieder ein wunderschöner Tag im Büro",
    "ja": "今日はとても良い天気ですね",
    "hi": "आज का दिन बहुत खराब था",
}
SUPPORTED = ["en", "hi-Latn", "id", "es", "ar", "zh"]
CHECK = LanguageCheck(SUPPORTED, [])


def assess(text, hint=None):
    return CHECK.assess([text], [hint])[0]


@pytest.mark.parametrize(
    ("tag", "expected"),
    [("EN_us", "en"), (" id ", "id"), ("hi-latn-IN", "hi-Latn"), ("eng", "en"), ("in", "id"), ("in-ID", "id"),
     ("en-Latn-US", "en"), ("hin-Latn", "hi-Latn"), ("cmn-Hans", "zh"), ("ger", "de")],
)  # fmt: skip
def test_language_tag_is_normalised(tag, expected):
    assert normalize_language_tag(tag) == expected


@pytest.mark.parametrize(("tag", "text"), TEXTS.items())
def test_language_is_detected_and_checked(tag, text):
    assert assess(text) == (tag, tag not in SUPPORTED)


@pytest.mark.parametrize(("hint", "expected"), [("pt-BR", "pt"), ("und", "es"), ("not a tag", "es"), ("", "es")])
def test_valid_hint_overrides_detection(hint, expected):
    assert assess(TEXTS["es"], hint).tag == expected


@pytest.mark.parametrize("text", ["", "😂", "@user http", "1234"])
def test_text_without_words_has_no_language(text):
    assert assess(text).tag is None


@pytest.mark.parametrize(("hint", "expected"), [("eng", False), ("in", False), ("en-US", False), ("sw", True)])
def test_hint_decides_for_ambiguous_text(hint, expected):
    assert assess("wkwk lol", hint).is_unsupported == expected


def test_table_agrees_with_py3langid():
    reference = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    texts = [
        *TEXTS.values(),
        "какой чудесный день для очередного совещания",
        "quelle belle journée pour rester au bureau",
        "bugün hava çok güzel ve ben çalışıyorum",
        "hôm nay trời đẹp quá",
        "오늘 날씨가 정말 좋네요",
        "leo ni siku nzuri sana ya kufanya kazi",
    ]
    for text in map(str.lower, texts):
        expected_code, expected_probability = reference.classify(text)
        ((code, probability),) = load_language_detector().classify([text])
        assert probability == pytest.approx(expected_probability, abs=0.2)
        assert code == expected_code or expected_probability < 0.4


@given(st.lists(st.sampled_from([*TEXTS.values(), "", "a"]) | st.text(max_size=500), max_size=8))
def test_result_is_independent_of_the_batch(texts):
    detector = load_language_detector()
    assert detector.classify(texts) == [detector.classify([text])[0] for text in texts]
    assert CHECK.assess(texts, [None] * len(texts)) == list(map(assess, texts))
