"""Posts as platforms send them, in `cases/cases.jsonl`. Each has a plain twin in `meta.same_as`, or a check here."""

from pathlib import Path

import numpy as np
import pytest

from deadpan.files.reader import read_records
from deadpan.inference.readers.ocr import Reader
from deadpan.media.key_frames import extract_key_frames
from deadpan.preprocessing.text import prepare_text
from deadpan.schemas.mapping import FieldMapping
from tests.support.commands import parse_json_lines

CASES_FILE = Path(__file__).parent / "cases" / "cases.jsonl"
CASES = {case["id"]: case for case in parse_json_lines(CASES_FILE.read_text())}


@pytest.fixture(scope="module")
def verdicts(scorer):
    batches = scorer.score_records(read_records(CASES_FILE))
    return {verdict["post_id"]: verdict for batch in batches for _, verdict in batch}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "same_as" in case["meta"]])
def test_case_is_read_as_its_plain_twin(name):
    case, twin = (prepare_text(text, {}) for text in (CASES[name]["text"], CASES[name]["meta"]["same_as"]))
    assert (case.model_input, case.has_sarcasm_tag) == (twin.model_input, twin.has_sarcasm_tag)


@pytest.mark.parametrize(
    ("name", "cue", "expected"),
    [
        (name, cue, f"no {cue}" not in case["meta"]["expected"])
        for name, case in CASES.items()
        for cue in ("sarcasm_tag", "scare_quotes", "repeated_punctuation", "ironic_emoji")
        if cue in case["meta"]["expected"]
    ],
)
def test_case_has_the_expected_cue(verdicts, name, cue, expected):
    assert (cue in verdicts[name]["evidence"]["cues"]) == expected


@pytest.mark.parametrize("name", ["quoted-tag", "quoted-tag-escaped", "quoted-line"])
def test_quoted_line_is_scored_as_context(scorer, verdicts, name):
    quoted_line, own_words = CASES[name]["text"].split("\n\n")
    twin = scorer.score({"text": own_words, "context": [quoted_line.split(" ", 1)[1]]})
    assert (verdicts[name]["sarcasm"], verdicts[name]["used"]) == (twin["sarcasm"], ["text", "context"])


def test_leetspeak_is_uncertain(verdicts):
    assert verdicts["leetspeak"]["sarcasm"]["uncertain_reason"] == "unreadable"


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "media" in case])
def test_image_text_is_read(name):
    frames, _ = extract_key_frames((CASES_FILE.parent / CASES[name]["media"][0]["path"]).read_bytes())
    expected = "I just love waiting on hold for two hours"
    if name == "two-panels":
        expected += " Please stay on the line, dear caller"
    text = Reader(confidence=0.8, detection_side=640)(np.asarray(frames[0])).tobytes().decode()
    assert text.split() == expected.split()


def test_every_media_case_is_scored_with_its_image_text(verdicts):
    for name in (name for name, case in CASES.items() if "media" in case):
        assert "image_text" in verdicts[name]["used"] and not verdicts[name]["skipped"], name


def test_jetstream_galleries_have_all_their_images():
    records = read_records(CASES_FILE.parent / "jetstream-gallery.jsonl", mapping=FieldMapping.load("jetstream"))
    assert [sum(bool(item.url) for item in record.content.media) for record in records] == [1, 5, 5]
