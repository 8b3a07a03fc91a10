import html
import json
import re

import pytest
from tests.support.browser import run_chromium
from tests.support.commands import run_deadpan
from tests.support.tiny import generate_labelled_posts, write_lines

MARKUP = "</td><script>document.title='ran'</script><img src=x> {{ 7*7 }}"


@pytest.fixture
def triton_options(tiny_triton):
    return {"triton": tiny_triton.address}


def test_label_tags_are_removed_unless_kept(tmp_path, triton_options):
    posts = [{"text": f"I hate the bus {n} /s", "labels": {"sarcastic": True}} for n in range(5)]
    file = write_lines(tmp_path / "tagged.jsonl", [*posts, {"text": "I hate the bus", "labels": {"sarcastic": False}}])
    recalls = [
        json.loads(run_deadpan("evaluate", file, json=True, keep_tags=keep, **triton_options).stdout)["sarcasm"][
            "recall"
        ]["value"]
        for keep in (None, True)
    ]
    assert recalls == [0, 1]


def test_metrics_by_language_and_class_at_a_tuned_threshold(tiny_assets, triton_options):
    options = {"tune_on": tiny_assets.data / "dev.jsonl", "against": "tiny", **triton_options}
    result = json.loads(run_deadpan("evaluate", tiny_assets.data / "test.jsonl", json=True, **options).stdout)
    assert result["sarcasm"]["f1"]["value"] > 0.8 > result["sarcasm"]["majority_baseline"]["f1"]
    assert set(result["slices"]["language"]) == {"en", "hi-Latn", "id"} and "joy" in result["emotion"]["classes"]
    assert result["comparison"]["paired"] == result["scored"]
    text = run_deadpan("evaluate", tiny_assets.data / "test.jsonl", **options).stdout
    assert "ROC-AUC" in text and "language: hi-Latn" in text and "minus tiny@" in text


def test_bad_and_missing_labels_are_reported(tmp_path, triton_options):
    file = write_lines(
        tmp_path / "a.jsonl", [{"text": "a", "labels": {"sarcastic": value}} for value in (True, "maybe")]
    )
    assert "line 2: labels.sarcastic" in run_deadpan("evaluate", file, status=1, **triton_options).stderr
    assert "label" in run_deadpan("evaluate", write_lines(file, [{"text": "a"}]), status=1, **triton_options).stderr


def test_report_escapes_post_content_in_a_browser(tmp_path, triton_options):
    markup_post = {"id": MARKUP, "text": f"I hate it {MARKUP}", "lang": MARKUP, "labels": {"sarcastic": True}}
    report = tmp_path / "report.html"
    run_deadpan(
        "evaluate",
        write_lines(tmp_path / "a.jsonl", [*generate_labelled_posts(150, 9), markup_post]),
        report=report,
        threshold=0.8,
        **triton_options,
    )
    page = run_chromium(report, tmp_path / "profile", "--dump-dom")
    assert "<title>deadpan: tiny@" in page and html.escape(MARKUP, quote=False) in page
    assert not re.search(r"<script|<img|<link|https?://", page)
    assert page.count("<svg") == 3 and page.count('class="confusion"') == 3 and "--threshold-model tiny@" in page
