"""Language tags, language detection, and the check for a language that the model was not evaluated on."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from langcodes import standardize_tag
from langcodes.tag_parser import LanguageTagError

from deadpan.preprocessing.language_model import LanguageModel

_WORD = re.compile(r"(?<![#@\w])[^\W\d_]{2,}")
_LINK_PLACEHOLDER = re.compile(r"http\b(?<!\whttp)")
_NON_LATIN_RUN = re.compile(r"[^\x00-\u024f\u1e00-\u1eff]+")
_NORMALIZED_TAG = re.compile("[a-z]{2,3}(?:-Latn)?")
_MAX_TAG_CHARACTERS = 64
_UNDETERMINED_TAGS = frozenset({"und", "mul", "mis", "zxx"})
_SAMPLE_CHARACTERS = 400
_UNKNOWN_WORD_RATIO = 0.3
_ROMANISED_UNKNOWN_WORD_RATIO = 0.6
_MIN_PROBABILITY = 0.4
# The detector often gives informal text the code of a regional variety.
_PARENT_LANGUAGES = {"arz": "ar", "ary": "ar", "wuu": "zh", "yue": "zh", "pcm": "en", "ext": "es"}
# It can't distinguish these from Indonesian slang.
_CONFUSABLE_TAGS = {"id": ("ms", "jv")}
# It has no model of romanised Hindi, and misclassifies it as many languages, but rarely as these.
_RELIABLE_TAGS = re.compile("ca|cs|da|de|el|es|fi|fil|fr|hr|hu|it|nl|no|pl|pt|ro|sk|sv|tr|vi")
# Words that are frequent in one language and rare in others. They identify most posts at a tenth of the detector's
# cost, and are the only evidence of romanised Hindi.
_FUNCTION_WORDS = {
    tag: frozenset(words.split())
    for tag, words in {
        "id": "yang yg nggak gak enggak udah banget bgt aja gue gw gua kalo bisa emang dong sih karena gitu bikin",
        "hi-Latn": "hai hain nahi nahin nhi kya aur bhi yeh toh mein kuch koi aap tum hum mujhe mera meri tera raha "
        "rahi rahe tha thi hota hoga karo karna kiya bahut bohot bhai yaar kyun kaise abhi liye wala wale gaya sab woh "
        "ki ko",
        # English is last, because posts in the other languages mix it in.
        "en": "the and you that this with have what your they just not are it my but would when about how there been "
        "of is for his she them from because really like think know people who why were does did should could these "
        "those more than then some only going get got out can if up now one our good",
    }.items()
}
_MIN_FUNCTION_WORDS = 2
_MIN_FUNCTION_WORD_RATIO = 0.1


class LanguageAssessment(NamedTuple):
    tag: str | None
    """The post's own tag if it is valid, or else the detected one."""
    is_unsupported: bool


class _Detection(NamedTuple):
    tag: str | None
    is_non_latin: bool


def extract_words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def normalize_language_tag(tag: str) -> str:
    """Return the shortest code of the language, with `-Latn` if it is romanised.

    `EN_us` and `eng` give `en`, `in` gives `id`, and `hi-latn-IN` gives `hi-Latn`.
    """
    return _normalize_bounded_tag(tag.strip().lower()[:_MAX_TAG_CHARACTERS])


@functools.cache
def load_language_detector() -> LanguageModel:
    return LanguageModel()


class LanguageCheck:
    """Combines the model's vocabulary, the detector and the post's `lang`. Without `languages`, all are supported."""

    def __init__(self, languages: Iterable[str], known_words: Iterable[str]) -> None:
        tags = set(map(normalize_language_tag, languages))
        self._supported_subtags = set(map(_get_primary_subtag, tags))
        self._supported_tags = tags.union(*(_CONFUSABLE_TAGS.get(tag, ()) for tag in tags))
        self._known_words = frozenset(known_words)

    def assess(self, texts: Sequence[str], hints: Sequence[str | None]) -> list[LanguageAssessment]:
        """A text of mostly known words is supported. Otherwise the detector or its hint must name another language."""
        samples = [text[:_SAMPLE_CHARACTERS] for text in texts]
        word_lists = list(map(extract_words, samples))
        given_tags = list(map(_parse_hint, hints))
        are_known = list(map(self._is_known, samples, word_lists, strict=True))
        indices = [index for index, tag in enumerate(given_tags) if not (tag and are_known[index])]
        detections = _detect_languages([(samples[index], word_lists[index]) for index in indices])
        assessments = [LanguageAssessment(tag, False) for tag in given_tags]
        for index, detection in zip(indices, detections, strict=True):
            is_unsupported = not are_known[index] and self._is_unsupported(
                samples[index], word_lists[index], detection, given_tags[index]
            )
            assessments[index] = LanguageAssessment(given_tags[index] or detection.tag, is_unsupported)
        return assessments

    def _compute_unknown_ratio(self, words: list[str]) -> float:
        return (len(words) - sum(map(self._known_words.__contains__, words))) / max(len(words), 1)

    def _is_known(self, sample: str, words: list[str]) -> bool:
        if not self._supported_tags:
            return True
        return self._compute_unknown_ratio(words) < _UNKNOWN_WORD_RATIO if words else sample.isascii()

    def _is_unsupported(self, sample: str, words: list[str], detection: _Detection, given_tag: str | None) -> bool:
        tag, is_non_latin = detection
        if tag in self._supported_tags or sum(map(str.isalpha, sample)) < 2:
            return False
        if is_non_latin or (given_tag and _get_primary_subtag(given_tag) not in self._supported_subtags):
            return True
        return tag is not None and (
            bool(_RELIABLE_TAGS.fullmatch(tag))
            or (len(words) > 5 and self._compute_unknown_ratio(words) > _ROMANISED_UNKNOWN_WORD_RATIO)
        )


@functools.lru_cache(maxsize=1_024)
def _normalize_bounded_tag(tag: str) -> str:
    primary, *subtags = re.split("[-_]", tag)
    simplified = f"{primary}-Latn" if "latn" in subtags else primary
    try:
        return standardize_tag(simplified, macro=True)
    except LanguageTagError:
        return simplified


def _parse_hint(hint: str | None) -> str | None:
    tag = normalize_language_tag(hint) if hint else ""
    return tag if _NORMALIZED_TAG.fullmatch(tag) and tag not in _UNDETERMINED_TAGS else None


def _get_primary_subtag(tag: str) -> str:
    return tag.partition("-")[0]


def _detect_languages(samples: Sequence[tuple[str, list[str]]]) -> list[_Detection]:
    """Return a detection for each text with its words. The model reads those that function words do not identify."""
    detections = []
    undecided = {}
    for index, (text, word_list) in enumerate(samples):
        words = set(word_list)
        words.discard("http")
        is_non_latin = not text.isascii() and _is_mostly_non_latin(_remove_placeholders(text))
        tag = None if is_non_latin else _match_function_words(words)
        detections.append(_Detection(tag, is_non_latin))
        if words and not tag:
            undecided[index] = _remove_placeholders(text).lower()
    results = load_language_detector().classify(list(undecided.values()))
    for index, (code, probability) in zip(undecided, results, strict=True):
        is_non_latin = detections[index].is_non_latin
        # The script alone excludes most languages, so the best guess is used.
        if is_non_latin or probability >= _MIN_PROBABILITY:
            detections[index] = _Detection(_convert_detected_code(code), is_non_latin)
    return detections


def _remove_placeholders(text: str) -> str:
    return _LINK_PLACEHOLDER.sub("", text.replace("@user", ""))


@functools.cache
def _convert_detected_code(code: str) -> str | None:
    return _parse_hint(_PARENT_LANGUAGES.get(code, code))


def _is_mostly_non_latin(text: str) -> bool:
    letter_count = sum(map(str.isalpha, "".join(_NON_LATIN_RUN.findall(text))))
    return letter_count > 0 and letter_count > sum(map(str.isalpha, text)) / 2


def _match_function_words(words: set[str]) -> str | None:
    min_count = max(_MIN_FUNCTION_WORDS, _MIN_FUNCTION_WORD_RATIO * len(words))
    for tag, function_words in _FUNCTION_WORDS.items():
        if len(words & function_words) >= min_count:
            return tag
    return None
