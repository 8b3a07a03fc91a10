import pytest
from tests.support.pipeline_values import (
    ENGLISH_TEXT,
    create_decision_rule,
    create_frame,
    create_post,
    create_prediction,
)

from deadpan.pipeline.types import FusionEvidence, PostContext, PostMedia
from deadpan.pipeline.verdict_builder import VerdictBuilder
from deadpan.preprocessing.scenes import Scene
from deadpan.schemas.verdict import create_skipped_part

ALL_TASKS = ("sarcasm", "emotion", "surface_emotion")
NO_MEDIA = PostMedia()
NO_CONTEXT = PostContext()


def create_builder(tasks=ALL_TASKS, explain=False):
    return VerdictBuilder("model", "abcdef0123", tasks, create_decision_rule(), explain)


def build_verdict(predictions, media=NO_MEDIA, context=NO_CONTEXT, **builder_options):
    post = create_post(text=ENGLISH_TEXT)
    (verdict,) = create_builder(**builder_options).build_verdicts([post], [media], [context], predictions)
    return verdict


def test_each_post_gets_its_own_best_prediction():
    posts = [create_post(text="a"), create_post(), create_post(deleted=True), create_post(text="b")]
    predictions = [create_prediction(-5, post_index=3), create_prediction(-5), create_prediction(5)]
    verdicts = list(create_builder().build_verdicts(posts, [NO_MEDIA] * 4, [NO_CONTEXT] * 4, predictions))
    assert [verdict["status"] for verdict in verdicts] == ["scored", "not_assessed", "deleted", "scored"]
    assert [verdict["sarcasm"] and verdict["sarcasm"]["sarcastic"] for verdict in verdicts] == [True, None, None, False]
    assert verdicts[0]["model"] == "model@abcdef"


def test_sarcasm_changes_the_emotion_but_not_the_surface_emotion():
    verdict = build_verdict([create_prediction(5)])
    assert (verdict["emotion"]["label"], verdict["surface_emotion"]["label"]) == ("anger", "joy")


def test_task_that_the_model_lacks_is_null():
    verdict = build_verdict([create_prediction(5)], tasks=["emotion"])
    assert (verdict["sarcasm"], verdict["surface_emotion"], verdict["emotion"]["label"]) == (None, None, "joy")


def test_skipped_parts_of_all_stages_are_listed_and_change_the_id():
    media, context, description = (create_skipped_part(part, "", "") for part in ("media[0]", "context", "description"))
    verdict = build_verdict(
        [create_prediction(skipped=[description])], PostMedia(skipped=[media]), PostContext(skipped=[context])
    )
    assert verdict["skipped"] == [media, context, description]
    assert verdict["id"] != build_verdict([create_prediction()])["id"]


@pytest.mark.parametrize("explain", [False, True])
def test_image_content_is_in_the_evidence_only_with_explain(explain):
    fusion = FusionEvidence({"semantic": 0.12345}, {"semantic": 0.1, "picture": -0.9}, 0.25, "a wet road")
    media = PostMedia([create_frame("road closed", is_video=True)] * 2)
    verdict = build_verdict([create_prediction(5, fusion=fusion)], media, PostContext([b"parent"]), explain=explain)
    assert verdict["used"] == ["text", "context", "image", "image_text", "video", "description"]
    assert verdict["evidence"] == {
        "cues": [],
        "discrepancy": {"semantic": 0.123},
        "modality_weights": {"text": 0.75, "image": 0.25},
        "summary": "Sarcastic, judged by the post's words; the score fell most for the picture's own look.",
        **({"image_text": "road closed", "description": "a wet road"} if explain else {}),
    }


@pytest.mark.parametrize(
    ("explain", "logit_change", "expected"),
    [
        (False, 2.0, "an unpleasant scene, which raised the score"),
        (True, 2.0, "a traffic jam, which raised the score"),
        (False, -2.0, "an unpleasant scene, which lowered the score"),
        (False, 0.01, "an unpleasant scene, which hardly moved the score"),
    ],
)
def test_summary_names_the_scene_only_with_explain(explain, logit_change, expected):
    scene = Scene(["a motorway", "a traffic jam"], [0.0, -0.7])
    fusion = FusionEvidence({}, {"semantic": logit_change}, 0.5, scene=scene)
    verdict = build_verdict([create_prediction(5, fusion=fusion)], PostMedia([create_frame()]), explain=explain)
    assert verdict["evidence"]["summary"] == f"Sarcastic: the caption is positive and the image shows {expected}."
    assert verdict["evidence"].get("scenes") == (scene.phrases if explain else None)
    assert ("traffic" in str(verdict)) == explain
