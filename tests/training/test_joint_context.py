"""A teacher and a compact student that read a reply with its parent, from training to verdicts."""

import itertools
import json
import shutil

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.tiny import write_lines, write_xlm_roberta

from deadpan import DeadpanError, Scorer
from deadpan.preprocessing.tokenization import EncoderInput, create_tokenizer
from deadpan_training.artifacts.loading import load_tokenizer_json
from deadpan_training.artifacts.model import TrainedModel
from deadpan_training.config.recipe import Recipe
from deadpan_training.trainers.trainer import Trainer

SEPARATOR_ID = 2
PARENTS = {True: "being ignored", False: "a sunny day"}
MEMBER = {"name": "encoder", "joint_context": True, "language_count": 8, "learning_rate": 5e-3, "batch_size": 16}


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("joint")
    write_xlm_roberta(directory / "pretrained")
    replies = itertools.product(["i love it", "great", "just what i needed", "thanks"], PARENTS.items())
    posts = [
        {"text": text, "lang": "en", "context": [parent], "labels": {"sarcastic": is_sarcastic}}
        for text, (is_sarcastic, parent) in replies
    ]
    write_lines(directory / "data" / "replies" / "train.jsonl", posts * 40)
    write_lines(directory / "data" / "replies" / "dev.jsonl", posts * 5)
    write_lines(directory / "data" / "feed" / "posts.jsonl", [{"text": f"i am on bus {index}"} for index in range(20)])
    return directory


def train(directory, name, member, **fields):
    members = [MEMBER | {"encoder": str(directory / "pretrained")} | member]
    recipe = Recipe(name=name, members=members, source_settings={"replies": {"parent_probability": 1}}, **fields)
    Trainer(recipe, [directory / "data"], directory / name).run()
    return directory / name


@pytest.fixture(scope="module")
def student(directory):
    teacher = train(directory, "teacher", {"architecture": "transformer", "epochs": 6, "patience": 6})
    member = {"architecture": "compact-transformer", "vocabulary_size": 150, "token_dropout": 0.02, "epochs": 4}
    augmentation = {"perturbed_rows": 20, "case_probability": 0.1}
    path = train(
        directory, "student", member, teacher=str(teacher), unlabelled_sources=["feed"], augmentation=augmentation
    )
    shutil.rmtree(directory / "pretrained")
    return path


def test_the_parent_decides_the_verdict_without_the_pretrained_encoder(student):
    with Scorer(student) as scorer:
        verdicts = list(scorer.score_many({"text": "great", "context": [parent]} for parent in PARENTS.values()))
    assert [verdict["sarcasm"]["sarcastic"] for verdict in verdicts] == list(PARENTS)
    assert all("context" in verdict["used"] for verdict in verdicts)


def test_a_parent_that_is_looked_up_scores_as_one_that_is_sent(student):
    parent = {"id": "parent", "text": PARENTS[True]}
    reply = {"text": "great", "parent_id": "parent"}
    with Scorer(student, parent_lookup=True) as scorer:
        _, same_batch = scorer.score_many([parent, reply])
        later_batch = scorer.score(reply)
        expected = scorer.score({"text": "great", "context": [parent["text"]]})
        scorer.score({"id": "parent", "deleted": True})
        after_delete = scorer.score(reply)
    assert same_batch["sarcasm"] == later_batch["sarcasm"] == expected["sarcasm"]
    assert [part["code"] for part in after_delete["skipped"]] == ["parent_not_found"]


def test_a_later_stage_continues_from_the_stored_vocabulary_and_weights(directory, student):
    member = {"architecture": "compact-transformer", "vocabulary_size": 150, "epochs": 1, "learning_rate": 1e-6}
    models = [TrainedModel(student), TrainedModel(train(directory, "stage", member, start_from=str(student)))]
    first, second = (load_tokenizer_json(model, model.config.members[0]) for model in models)
    assert first == second and len(json.loads(first)["model"]["vocab"]) == 150
    torch.testing.assert_close(
        *(model.read_member_tensors("encoder")["head.weight"] for model in models), atol=1e-3, rtol=0
    )
    with pytest.raises(DeadpanError, match="training hyperparameters"):
        train(directory, "other", member | {"vocabulary_size": 100}, start_from=str(student))


@given(
    text=st.lists(st.sampled_from(["love", "</s>", "the bus", "<s>"]), max_size=200), parent_length=st.integers(1, 200)
)
def test_only_the_tokenizer_writes_separators_and_every_window_has_the_parent(student, text, parent_length):
    model = TrainedModel(student)
    tokenizer = create_tokenizer(load_tokenizer_json(model, model.config.members[0]), joint_context=True)
    inputs = [EncoderInput(" ".join(text), "day " * parent_length), EncoderInput(" ".join(text))]
    with_parent, alone = tokenizer.encode_windows(inputs, 128)
    assert all(len(window) <= 128 and window.count(SEPARATOR_ID) == 3 for window in with_parent)
    text_ids = [
        [token_id for window in windows for token_id in window[1 : window.index(SEPARATOR_ID)]]
        for windows in (with_parent, alone)
    ]
    assert text_ids[0] == text_ids[1]
