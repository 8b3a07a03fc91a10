import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.commands import run_deadpan
from tests.support.pipeline_values import create_decision_rule, create_prediction
from tests.support.review import generate_feed
from tests.support.tiny import write_lines

from deadpan import DeadpanError, Scorer
from deadpan.pipeline.policy import OperatingPoint


def create_rule(tmp_path, text, model="renamed@abcdef", **settings):
    (tmp_path / "policy.toml").write_text(f'model = "{model}"\n{text}')
    return create_decision_rule(policy=tmp_path / "policy.toml", **settings)


def test_a_slice_inherits_from_the_policy_and_then_from_the_settings(tmp_path):
    text = 'slice_by = "meta.forum.id"\nthreshold = 0.6\nslices = { 7 = { threshold = 0.9 }, a = { base_rate = 0.3 } }'
    policy = create_rule(tmp_path, text, base_rate=0.1).policy
    assert policy.select_point(None, {"forum": {"id": 7}}) == (0.9, 0.1)
    assert policy.select_point(None, {"meta.forum.id": "a"}) == (0.6, 0.3)
    for meta in (None, "a", {"forum": "a"}, {"forum": {"id": ["a"]}}, {"forum": {"id": "b"}}):
        assert policy.select_point("a", meta) == (0.6, 0.1)


def test_language_slices_are_normalised_and_widen_the_borderline_range(tmp_path):
    rule = create_rule(tmp_path, "[slices.EN_us]\nthreshold = 0.99")
    assert (rule.policy.select_point("en", None).threshold, rule.policy.select_point("es", None).threshold) == (
        0.99,
        0.5,
    )
    assert rule.select_borderline([create_prediction(4.5)], max_shift=0.5) == [0]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("threshold = 0.5", {"model": "model@000000"}, "chosen for model@000000, but the model is model@abcdef"),
        ("threshold = 0.5", {"threshold": 0.4}, "conflicts"),
        ("[slices.en]\nthreshold = 1.5", {}, "slices.en.threshold"),
        ("[slices.en]\ntreshold = 0.5", {}, "slices.en.treshold"),
        ('slice_by = "community"', {}, "lang or meta.NAME"),
        ("[slices.en]\n[slices.en-GB]", {}, "more than one slice"),
        ("", {}, "sets no threshold"),
        ("threshold = high", {}, "line 2"),
    ],
)
def test_invalid_policy_names_the_cause(tmp_path, text, options, message):
    with pytest.raises(DeadpanError, match=message):
        create_rule(tmp_path, text, **options)


@given(*[st.floats(0.01, 0.99)] * 3)
def test_converting_the_base_rate_keeps_the_logit_threshold(threshold, base_rate, new_base_rate):
    point = OperatingPoint(threshold, base_rate)
    assert point.convert_to_base_rate(new_base_rate).logit_threshold == pytest.approx(point.logit_threshold, abs=1e-6)


def test_written_policy_reaches_its_precision_in_each_slice(tiny_triton, tmp_path):
    posts, labels = generate_feed(600, 4)
    posts[0]["meta"] = {"community": '"]\n\x1b[2J\x7fthreshold = 0.1'}
    file = write_lines(tmp_path / "a.jsonl", [post | {"labels": {"sarcastic": labels[post["id"]]}} for post in posts])
    policy = tmp_path / "policy.toml"
    options = {"slice_by": "meta.community", "write_policy": policy, "target_precision": 0.9}
    table = run_deadpan("evaluate", file, triton=tiny_triton.address, **options).stdout
    assert "meta.community: gaming" in table and "sarcastic of flagged" in table and "\x1b" not in table
    slices = tomllib.loads(policy.read_text())["slices"]
    assert slices.keys() == {"gaming", "news"} and slices["gaming"]["base_rate"] > slices["news"]["base_rate"]
    result = json.loads(run_deadpan("evaluate", file, json=True, triton=tiny_triton.address, policy=policy).stdout)
    with Scorer(triton=tiny_triton.address, policy=policy) as scorer:
        for name, values in slices.items():
            assert 0.89 <= result["slices"]["meta.community"][name]["sarcasm"]["precision"]["value"] < 0.95
            assert (
                scorer.score({"text": "a", "meta": {"community": name}})["sarcasm"]["threshold"] == values["threshold"]
            )
