import itertools

import pytest
from tests.support.poison import POISON

from deadpan import DeadpanError, RejectedError, Scorer
from deadpan.schemas.emotions import EMOTIONS


def test_outcomes_keep_input_order_and_failures_are_isolated(tiny_scorer):
    outcomes = list(tiny_scorer.score_many(["fine", {"id": [1]}, POISON, "  ", {"id": "x", "deleted": True}, "fine"]))
    kinds = [outcome.get("status") or outcome["error"]["code"] for outcome in outcomes]
    assert kinds == ["scored", "invalid_post", "inference_failed", "not_assessed", "deleted", "scored"]
    assert outcomes[3]["sarcasm"] is outcomes[3]["emotion"] is None
    assert set(outcomes[0]["emotion"]["probabilities"]) == set(EMOTIONS)
    assert sum(outcomes[0]["emotion"]["probabilities"].values()) == pytest.approx(1, abs=1e-3)
    with pytest.raises(RejectedError, match="id"):
        tiny_scorer.score({"id": [1]})


def test_endless_input_is_streamed(tiny_scorer):
    outcomes = tiny_scorer.score_many(f"post {n}" for n in itertools.count())
    assert [outcome["post_id"] for outcome in itertools.islice(outcomes, 3)] == ["1", "2", "3"]


def test_verdict_id_depends_on_content_and_decision_settings(tiny_scorer, tiny_repository):
    post = {"id": 1, "text": "Love it"}
    first = tiny_scorer.score(post)
    labelled = tiny_scorer.score({**post, "labels": {"sarcastic": True}})
    assert (labelled["id"], labelled["sarcasm"]) == (first["id"], first["sarcasm"])
    assert tiny_scorer.score({**post, "text": "Love it!"})["id"] != first["id"]
    with Scorer(tiny_repository, base_rate=0.01, threshold=0.9, threshold_model=tiny_scorer.model) as rare:
        other = rare.score(post)
    assert other["id"] != first["id"] and other["sarcasm"]["threshold"] == 0.9
    assert other["sarcasm"]["probability"] < first["sarcasm"]["probability"]


def test_threshold_tuned_for_another_model_is_refused(tiny_repository):
    with pytest.raises(DeadpanError, match="chosen for default@123456"):
        Scorer(tiny_repository, threshold=0.4, threshold_model="default@123456")


def test_parent_lookup_is_opt_in_and_honours_deletes(tiny_scorer, tiny_repository):
    parent = {"id": "p", "text": "the bus is late"}
    reply = {"id": "r", "text": "lovely", "parent_id": "p"}
    assert tiny_scorer.score(reply)["skipped"][0]["code"] == "parent_lookup_off"
    with Scorer(tiny_repository, parent_lookup=True) as scorer:
        before, _, after, _, last = scorer.score_many([reply, parent, reply, {"id": "p", "deleted": True}, reply])
        given = scorer.score({**reply, "context": [parent["text"]]})
    assert before["skipped"][0]["code"] == last["skipped"][0]["code"] == "parent_not_found"
    assert "context" in after["used"] and after["sarcasm"] == given["sarcasm"]


def test_end_of_a_long_post_affects_the_score(tiny_scorer):
    start = "We talked about it on Tuesday. " * 330
    endings = [tiny_scorer.score(start + ending * 60)["emotion"] for ending in ("I hate it. ", "I love it. ")]
    assert endings[0] != endings[1]


def test_filtered_event_is_dropped_from_a_stream_and_rejected_alone(tiny_repository, tmp_path):
    (tmp_path / "mapping.toml").write_text('when = "text"')
    with Scorer(tiny_repository, mapping=str(tmp_path / "mapping.toml")) as scorer:
        assert [verdict["post_id"] for verdict in scorer.score_many([{"id": 1}, {"id": 2, "text": "a"}])] == ["2"]
        with pytest.raises(RejectedError) as raised:
            scorer.score({"id": 1})
    assert raised.value.code == "passed_over"


def test_threshold_model_matches_by_digest_under_any_name(tiny_scorer, tiny_repository):
    digest = tiny_scorer.model.partition("@")[2]
    with Scorer(tiny_repository, threshold=0.4, threshold_model=f"renamed@{digest}") as scorer:
        assert scorer.score("fine")["sarcasm"]["threshold"] == 0.4
    with pytest.raises(DeadpanError, match="chosen for tiny@,"):
        Scorer(tiny_repository, threshold=0.4, threshold_model="tiny@")


def test_text_over_the_limit_after_emoji_expansion_is_named_in_skipped(tiny_scorer):
    emojis = "😂 🙃 " * 12_500
    posts = [{"text": emojis}, {"text": "fine", "context": [emojis]}, {"text": f"> {emojis[:49_000]}\n\nfine"}]
    posts.append({"text": "word " * 10_000})
    verdicts = list(tiny_scorer.score_many(posts))
    assert {verdict["status"] for verdict in verdicts} == {"scored"}
    skipped = [[(part["part"], part["code"]) for part in verdict["skipped"]] for verdict in verdicts]
    assert skipped == [[("text", "truncated")], [("context", "truncated")], [("context", "truncated")], []]
