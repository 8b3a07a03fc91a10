import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.commands import run_deadpan
from tests.support.tiny import generate_labelled_posts, write_lines

from deadpan import Scorer
from deadpan.cli.display import VerdictTable, stdout_console
from deadpan.observability.metrics import Metrics
from deadpan.pipeline.policy import OperatingPoint
from deadpan.pipeline.spans import select_spans, split_sentences


def quote_spans(text, verdict):
    return [text[span["start"] : span["end"]] for span in verdict["evidence"]["spans"]]


@pytest.fixture(scope="module")
def sarcastic_sentence(tiny_scorer):
    posts = [post for post in generate_labelled_posts(100, 8) if post["lang"] == "en"]
    texts = [post["text"].rstrip(".!") + "." for post in posts if len(split_sentences(post["text"])) == 1]
    return max(texts, key=lambda text: tiny_scorer.score(text)["sarcasm"]["probability"])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Late again. Love it! 🙄 eye roll #fun http", ["Late again.", "Love it! 🙄 eye roll #fun http"]),
        ('He said "no." @user Sure. http', ['He said "no."', "@user Sure. http"]),
        ("真好。又下雨了！", ["真好。", "又下雨了！"]),
        ("v1.2 is out", ["v1.2 is out"]),
    ],
)
def test_sentences_keep_their_trailing_emojis_and_links(text, expected):
    assert [text[start:end] for start, end in split_sentences(text)] == expected


@given(st.lists(st.sampled_from(["a", "b.", "!", "。", '"', "🙄", "http", "@user"]), min_size=1, max_size=80))
def test_sentences_are_few_and_cover_the_text_in_order(words):
    text = " ".join(words)
    ranges = split_sentences(text)
    assert len(ranges) <= 12 and all(start < end for start, end in ranges)
    assert all(first[1] <= second[0] for first, second in itertools.pairwise(ranges))
    assert "".join(text[start:end] for start, end in ranges).replace(" ", "") == "".join(words)


def test_only_the_strongest_span_may_be_below_the_threshold():
    ranges = [(index, index + 1) for index in range(5)]
    point = OperatingPoint(0.5, 0.5)
    assert [span["start"] for span in select_spans(ranges, [1, 3, -1, 2, 0.5], point)] == [1, 3, 0]
    assert select_spans(ranges[:2], [-9, -1], point) == [{"start": 1, "end": 2, "probability": 0.2689}]


def test_offsets_are_code_points_of_the_text_as_sent(tiny_scorer, sarcastic_sentence):
    text = f"> a quoted line.\n👩‍💻 ﬁne &amp;   https://example.org/a.b done. {sarcastic_sentence} It is noon. /s"
    verdict = tiny_scorer.score(text)
    assert quote_spans(text, verdict)[0] == sarcastic_sentence
    alone = tiny_scorer.score(sarcastic_sentence)
    assert quote_spans(sarcastic_sentence, alone) == [sarcastic_sentence]
    probabilities = [item["evidence"]["spans"][0]["probability"] for item in (verdict, alone)]
    assert probabilities == pytest.approx([alone["sarcasm"]["probability"]] * 2, abs=1e-3)
    with stdout_console.capture() as capture:
        VerdictTable().print_outcome(text, verdict)
    assert f"): {sarcastic_sentence}" in capture.get()


def test_only_flagged_posts_have_spans_and_turning_them_off_changes_nothing_else(tiny_scorer, tiny_repository):
    posts = generate_labelled_posts(60, 8)
    with Scorer(tiny_repository, spans="off") as scorer:
        pairs = list(zip(tiny_scorer.score_many(posts), scorer.score_many(posts), strict=True))
    for verdict, plain in pairs:
        assert bool(verdict["evidence"].pop("spans", None)) == verdict["sarcasm"]["sarcastic"]
        assert verdict | {"scored_at": None} == plain | {"scored_at": None}


def test_report_marks_the_span_of_a_false_positive(tiny_triton, sarcastic_sentence, tmp_path):
    post = {"text": f"1 < 2. {sarcastic_sentence} /s", "labels": {"sarcastic": False}}
    file = write_lines(tmp_path / "a.jsonl", [post])
    run_deadpan("evaluate", file, keep_tags=True, report=tmp_path / "report.html", triton=tiny_triton.address)
    page = (tmp_path / "report.html").read_text().replace("&#39;", "'")
    assert f"<mark>{sarcastic_sentence}</mark>" in page and "1 &lt; 2." in page


def test_language_is_given_or_detected_and_metric_labels_come_from_a_fixed_set(tiny_scorer):
    posts = [
        {"text": "hola", "lang": "ES_mx"},
        {"text": "I hate the bus and you know that /s", "lang": "<my name>"},
        {"text": "今日は良い天気", "lang": "xyz"},
        {"text": "123"},
    ]
    verdicts = list(tiny_scorer.score_many(posts))
    assert [verdict["lang"] for verdict in verdicts] == ["es", "en", "xyz", None]
    metrics = Metrics()
    metrics.record_outcomes(verdicts)
    get_value = metrics.registry.get_sample_value
    assert [get_value("deadpan_language_posts_total", {"lang": tag}) for tag in ("es", "other", "unknown")] == [1, 1, 1]
    assert get_value("deadpan_language_sarcastic_posts_total", {"lang": "en"}) == 1
    assert get_value("deadpan_uncertain_posts_total", {"reason": "unsupported_language"}) >= 1
