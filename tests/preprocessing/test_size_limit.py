import cProfile
import pstats

import pytest

from deadpan.preprocessing.obfuscation import is_obfuscated
from deadpan.preprocessing.text import prepare_text
from deadpan.schemas.post import MAX_TEXT_CHARACTERS

# Each opens a construct that is never closed, or is a whole one.
REPEATED_UNITS = [
    "a.", "a-", "a.com/", "@a-", "<", "<a ", "<p>", '<a b="', "<!--", "<blockquote>\n", "<https://a|", "> a\n", "\n",
    '"a', "'a ", "/s ", "```a", "[a](", ":a", ":a:", "#Aa", "http://a(", "&amp;", "\u0301", "аa ", "🙄\u200d", " .",
    "a1",
]  # fmt: skip


def count_calls(text):
    with cProfile.Profile() as profile:
        prepared = prepare_text(text, {})
        is_obfuscated(prepared.normalized)
    assert len(prepared.model_input) <= 3 * len(text)
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("unit", REPEATED_UNITS)
def test_work_grows_linearly_up_to_the_size_limit(unit):
    # The prefix and suffix enable every step of the preprocessing.
    half, whole = (
        f"<p>a</p> http://a.example @a {unit * (length // len(unit))} /s :joy: lоvе"
        for length in (MAX_TEXT_CHARACTERS // 2, MAX_TEXT_CHARACTERS)
    )
    half_call_count = count_calls(half)
    assert count_calls(whole) <= 2.1 * half_call_count
