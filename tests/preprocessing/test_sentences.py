from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.sentences import MAX_WINDOW_BYTES, split_windows


@given(
    st.lists(st.sampled_from(["word ", "The end. ", "好", "。", "x" * 500, "🙃", "Why? "]), min_size=1, max_size=400)
)
def test_windows_cover_the_text_within_the_size_limit(parts):
    text = "".join(parts).strip()
    windows = split_windows(text)
    assert "".join(windows).replace(" ", "") == text.replace(" ", "")
    assert all(0 < len(window.encode()) <= MAX_WINDOW_BYTES for window in windows)


def test_a_sentence_that_fits_a_window_is_not_split():
    sentences = [f"Sentence number {index} is about the timetable of the bus." for index in range(30)]
    windows = split_windows(" ".join(sentences))
    assert len(windows) > 1 and all(any(sentence in window for window in windows) for sentence in sentences)
