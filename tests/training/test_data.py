import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.media import create_image_bytes
from tests.support.tiny import write_lines

from deadpan import DeadpanError
from deadpan_training.data.cleaning import remove_near_duplicates, undersample_majority_class
from deadpan_training.data.examples import UNLABELLED, Example
from deadpan_training.data.loading import load_corpus
from deadpan_training.data.mmsd import convert_mmsd


def test_loading_applies_the_workers_context_depth_and_language_tags(tmp_path):
    posts = [
        {"text": "a", "lang": "EN_us", "context": ["first", "second", "", "third"], "labels": {"sarcastic": True}},
        {"text": "b", "lang": "hi-latn", "context": ["parent"], "labels": {"sarcastic": False}},
    ]
    for split in ("train", "dev"):
        write_lines(tmp_path / f"{split}.jsonl", posts)
    english, hinglish = load_corpus([tmp_path], {}).train
    assert (english.lang, english.context, english.is_context_truncated) == ("en", ("third", "second"), True)
    assert (hinglish.lang, hinglish.context, hinglish.is_context_truncated) == ("hi-Latn", ("parent",), False)
    assert english.matches_languages(["en-GB"]) and not hinglish.matches_languages(["en", "hi"])


@given(st.lists(st.sets(st.sampled_from("abcdefgh"), min_size=1), max_size=12), st.sampled_from([0.5, 0.8, 1]))
def test_near_duplicate_removal_equals_pairwise_comparison(word_sets, similarity):
    expected = []
    for words in word_sets:
        if all(len(words & other) / len(words | other) < similarity for other in expected):
            expected.append(words)
    retained = remove_near_duplicates([Example("a", " ".join(words)) for words in word_sets], similarity)
    assert [set(example.text.split()) for example in retained] == expected


def test_undersampling_balances_the_classes():
    examples = [Example("a", "b", sarcastic=label) for label in [0] * 9 + [1, 1, UNLABELLED]]
    retained = undersample_majority_class(examples, seed=0)
    assert sorted(example.sarcastic for example in retained) == [UNLABELLED, 0, 0, 1, 1]


def test_mmsd_is_converted_to_posts(tmp_path):
    for name in ("dataset_image", "text_json_final"):
        (tmp_path / name).mkdir()
    (tmp_path / "dataset_image" / "820517763125309441.jpg").write_bytes(create_image_bytes("JPEG"))
    rows = [{"image_id": 820517763125309441, "text": "lovely", "label": 1}, {"image_id": 2, "text": "a", "label": 0}]
    for split in ("train", "valid", "test"):
        (tmp_path / "text_json_final" / f"{split}.json").write_text(json.dumps(rows))
    assert convert_mmsd(tmp_path, tmp_path / "out") == dict.fromkeys(["train", "dev", "test"], (1, 1))
    post = json.loads((tmp_path / "out" / "dev.jsonl").read_text())
    assert (post["id"], post["labels"]) == ("820517763125309441", {"sarcastic": True})
    shutil.rmtree(tmp_path / "dataset_image")
    with pytest.raises(DeadpanError, match="dataset_image"):
        convert_mmsd(tmp_path, tmp_path / "out")
