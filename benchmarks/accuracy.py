"""The model card's text metrics. DATA is a directory of the public sets, each with a test.jsonl."""

import argparse
from dataclasses import replace
from pathlib import Path

from deadpan import Scorer
from deadpan.evaluation.evaluate import evaluate_records
from deadpan.evaluation.report import format_estimate
from deadpan.files.reader import read_records

SARCASM_SETS = (
    "isarcasm",
    "figlang-reddit",
    "mmsd2-text",
    "idsarcasm-reddit",
    "hinglish",
    "irosva",
    "isarcasm-ar",
    "tosarcasm",
)
SARCASM_METRICS = ("roc_auc", "f1", "precision", "recall", "calibration_error")
EMOTION_SETS = {"goemotions": "macro_f1", "masac": "weighted_f1", "mustard": "weighted_f1"}


def compute_metrics(scorer, records):
    return evaluate_records(scorer, records).accumulator.overall.compute_metrics()


def replace_fields(records, **fields):
    return [replace(record, content=record.content.model_copy(update=fields)) for record in records]


def print_text_metrics(read_split, scorer):
    splits = {name: read_split(name) for name in SARCASM_SETS}
    splits["figlang-reddit without context"] = replace_fields(splits["figlang-reddit"], context=[])
    splits["written, dev"] = read_split("written", "dev")
    for name, records in splits.items():
        metrics = compute_metrics(scorer, records)["sarcasm"]
        print(name, *(f"{key} {format_estimate(metrics[key])}" for key in SARCASM_METRICS), sep=" | ")
    for name, key in EMOTION_SETS.items():
        print(name, key, format_estimate(compute_metrics(scorer, read_split(name))["emotion"][key]))
    print("goemotions' joy posts flagged", compute_metrics(scorer, read_joy_posts(read_split))["flag_rate"])


def read_joy_posts(read_split):
    return [record for record in read_split("goemotions") if record.content.labels["emotion"] == "joy"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    for name, default in (("model", "default"), ("precision", "auto"), ("split", "test")):
        parser.add_argument(f"--{name}", default=default)
    options = parser.parse_args()

    def read_split(name, part=options.split):
        return list(read_records(options.data / name / f"{part}.jsonl"))

    with Scorer(options.model, precision=options.precision) as scorer:
        print_text_metrics(read_split, scorer)


if __name__ == "__main__":
    main()
