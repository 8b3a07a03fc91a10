"""The metrics that select the best epoch and are printed after training."""

import numpy as np
from sklearn.metrics import f1_score, roc_auc_score
from torch import Tensor

from deadpan_training.data.examples import UNLABELLED, Example, group_rows
from deadpan_training.modeling.logits import EMOTION, SARCASM


def compute_dev_metrics(examples: list[Example], logits: Tensor) -> dict[str, float]:
    """Return `SOURCE AUC` (sarcasm ROC-AUC) and `SOURCE F1` (emotion macro F1) for each source with such labels."""
    metrics = {}
    for source, rows in group_rows(example.source for example in examples).items():
        sarcasm_rows = [row for row in rows if examples[row].sarcastic != UNLABELLED]
        y_true = [examples[row].sarcastic for row in sarcasm_rows]
        if len(set(y_true)) == 2:
            metrics[f"{source} AUC"] = float(roc_auc_score(y_true, logits[sarcasm_rows, SARCASM]))
        if emotion_rows := [row for row in rows if examples[row].emotion != UNLABELLED]:
            y_true = [examples[row].emotion for row in emotion_rows]
            y_pred = logits[emotion_rows, EMOTION].argmax(1)
            macro_f1 = f1_score(y_true, y_pred, labels=np.unique(y_true), average="macro", zero_division=0)
            metrics[f"{source} F1"] = float(macro_f1)
    return metrics


def format_metrics(metrics: dict[str, float]) -> str:
    return ", ".join(f"{name} {value:.3f}" for name, value in metrics.items())
