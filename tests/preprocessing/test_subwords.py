import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deadpan.preprocessing.subwords import load_subword_model, load_with_tokenizers
from deadpan.preprocessing.text import prepare_text
from deadpan.samples import SAMPLE_TEXTS
from deadpan_training.artifacts.loading import load_tokenizer_json
from deadpan_training.artifacts.model import DEFAULT_MODEL_DIRECTORY, TrainedModel

WORDS = [
    *" ".join(SAMPLE_TEXTS).split(),
    "今天又加班",
    "ما أجمل",
    "आज का दिन",
    "Büro",
    "👩‍💻",
    "𓀀𓀁",
    "<s>",
    "</s>",
    "½",
]


@pytest.fixture(scope="module")
def tokenizer_json():
    model = TrainedModel(DEFAULT_MODEL_DIRECTORY)
    return load_tokenizer_json(model, model.config.members[0])


@pytest.fixture(scope="module")
def models(tokenizer_json):
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tokenizers", None)
        sentencepiece = load_subword_model(tokenizer_json)
    return sentencepiece, load_with_tokenizers(tokenizer_json)


@given(words=st.lists(st.sampled_from(WORDS), max_size=30))
def test_sentencepiece_matches_the_tokenizers_library(models, words):
    texts = [prepare_text(" ".join(words), {}).model_input]
    actual, expected = ((model.prefix_ids, model.encode(texts), model.suffix_ids) for model in models)
    assert actual == expected


def test_definition_with_another_normalizer_is_not_converted(models, tokenizer_json):
    lowercasing = load_subword_model(json.dumps(json.loads(tokenizer_json) | {"normalizer": {"type": "Lowercase"}}))
    assert lowercasing.encode(["GREAT Day"]) == models[0].encode(["great day"])
