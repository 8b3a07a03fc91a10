from collections import Counter

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from deadpan.evaluation.report import format_precision
from deadpan.evaluation.statistics import (
    EmotionCell,
    SarcasmCell,
    compute_emotion_metrics,
    compute_sarcasm_metrics,
    compute_wilson_interval,
)
from deadpan.evaluation.thresholds import PrecisionRecallCurve, build_threshold_table


def generate_predictions(seed, count=600):
    rng = np.random.default_rng(seed)
    probability = rng.beta(1, 3, count).round(2)
    y_true = rng.random(count) < probability
    return (
        y_true,
        probability,
        Counter(map(SarcasmCell, y_true.tolist(), probability.tolist(), (probability >= 0.4).tolist(), strict=True)),
    )


@pytest.mark.parametrize("seed", range(3))
def test_sarcasm_metrics_match_scikit_learn(seed):
    y_true, probability, cells = generate_predictions(seed)
    result = compute_sarcasm_metrics(cells)
    for name in ("precision", "recall", "f1", "accuracy", "roc_auc", "average_precision"):
        y_pred = probability if name in ("roc_auc", "average_precision") else probability >= 0.4
        estimate = result[name]
        assert estimate["value"] == pytest.approx(getattr(metrics, f"{name}_score")(y_true, y_pred), abs=1e-4)
        assert estimate["low"] < estimate["value"] < estimate["high"]
    accuracy = result["accuracy"]
    interval_width = 2 * 1.96 * (accuracy["value"] * (1 - accuracy["value"]) / len(y_true)) ** 0.5
    assert accuracy["high"] - accuracy["low"] == pytest.approx(interval_width, rel=0.15)


def test_calibration_error_matches_a_worked_example_and_one_class_has_no_auc():
    counts = {(True, 0.95, True): 5, (False, 0.95, True): 5, (False, 0.1, False): 9, (True, 0.1, False): 1}
    cells = Counter({SarcasmCell(*cell): count for cell, count in counts.items()})
    assert compute_sarcasm_metrics(cells)["calibration_error"]["value"] == pytest.approx(0.45 / 2)
    assert compute_sarcasm_metrics(Counter({SarcasmCell(True, 0.9, True): 3}))["roc_auc"]["value"] is None


def test_emotion_metrics_match_scikit_learn():
    rng = np.random.default_rng(0)
    y_true, y_pred = (
        rng.choice(["joy", "fear", "anger"], 300, p=[0.6, 0.1, 0.3]),
        rng.choice(["joy", "fear", "ridicule"], 300),
    )
    result = compute_emotion_metrics(Counter(map(EmotionCell, y_true.tolist(), y_pred.tolist(), strict=True)))
    for average in ("macro", "weighted"):
        for actual, predictions in (
            (result[f"{average}_f1"]["value"], y_pred),
            (result["majority_baseline"][f"{average}_f1"], ["joy"] * 300),
        ):
            assert actual == pytest.approx(
                metrics.f1_score(y_true, predictions, labels=np.unique(y_true), average=average), abs=1e-4
            )


@pytest.mark.parametrize("seed", range(3))
def test_each_threshold_in_the_table_reaches_its_goal(seed):
    y_true, probability, cells = generate_predictions(seed)
    table = build_threshold_table(Counter(probability.tolist()), PrecisionRecallCurve(cells), 6_000)
    assert {row["goal"].split()[1] for row in table} >= {"50%", "reviews"}
    for row in table:
        flagged, words = probability >= row["threshold"], row["goal"].replace(",", "").strip("%").split()
        assert row["reviews_per_day"] == 10 * flagged.sum()
        assert (row["labelled_flagged"], row["labelled_true_positives"]) == (flagged.sum(), y_true[flagged].sum())
        assert row["precision"] == pytest.approx(y_true[flagged].mean(), abs=1e-4)
        assert (
            100 * row["precision"] >= int(words[1])
            if words[0] == "precision"
            else row["reviews_per_day"] <= int(words[0])
        )
    best = max(metrics.f1_score(y_true, probability >= threshold) for threshold in set(probability))
    assert metrics.f1_score(y_true, probability >= PrecisionRecallCurve(cells).find_best_threshold()) == pytest.approx(
        best
    )


@pytest.mark.parametrize("seed", range(3))
def test_weighted_metrics_match_scikit_learn(seed):
    y_true, probability, _ = generate_predictions(seed)
    y_pred = probability >= 0.4
    weights = np.where(y_pred, 1.5, 20.0)
    cells = Counter(
        map(SarcasmCell, y_true.tolist(), probability.tolist(), y_pred.tolist(), weights.tolist(), strict=True)
    )
    result = compute_sarcasm_metrics(cells)
    for name in ("precision", "recall", "f1", "accuracy", "roc_auc", "average_precision"):
        scores = probability if name in ("roc_auc", "average_precision") else y_pred
        expected = getattr(metrics, f"{name}_score")(y_true, scores, sample_weight=weights)
        assert result[name]["value"] == pytest.approx(expected, abs=1e-4)
    assert PrecisionRecallCurve(cells).compute_metrics(0.4)["recall"] == result["recall"]["value"]
    assert result["posts"] == len(y_true)


@pytest.mark.parametrize(("successes", "trials"), [(0, 5), (1, 1), (7, 20), (90, 100)])
def test_wilson_interval_matches_scipy(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    assert compute_wilson_interval(successes / trials, trials) == pytest.approx(list(expected), abs=1e-3)


def test_precision_of_one_post_is_shown_only_as_an_interval():
    curve = PrecisionRecallCurve(Counter({SarcasmCell(True, 0.9, True): 1, SarcasmCell(False, 0.1, False): 30}))
    assert format_precision(curve.compute_metrics(0.9)) == "21% to 100%"
