"""What a post's image adds to its text: each metric with both, with the text alone, and with the image alone."""

import argparse
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.common import print_result
from deadpan import Scorer
from deadpan.files.reader import read_labelled_posts

# photo-pairs has only a dev split, on which nothing is trained.
SPLITS = {"photo-pairs": "dev", "mvsa": "test", "mmsd2-photos": "test", "multibully": "test"}
# With one caption for every image, the score shows how far the image's sentiment alone predicts the label.
FIXED_CAPTION = "Love this"


def format_metrics(y_true, verdicts):
    parts = []
    if len(set(y_true)) == 2:
        parts.append(
            f"ROC-AUC {roc_auc_score(y_true, [verdict['sarcasm']['probability'] for verdict in verdicts]):.3f}"
        )
    for label in sorted(set(y_true), reverse=True):
        flags = [verdict["sarcasm"]["sarcastic"] for verdict, y in zip(verdicts, y_true, strict=True) if y == label]
        parts.append(f"{sum(flags) / len(flags):.1%} of {len(flags)} {'sarcastic' if label else 'sincere'} flagged")
    return ", ".join(parts)


def print_set_metrics(scorer, directory):
    path = directory / f"{SPLITS[directory.name]}.jsonl"
    rows = [(post, labels) for post, labels in read_labelled_posts(path) if labels.sarcastic is not None]
    posts = [{"text": post.text, "media": [{"path": str(directory / post.media[0].path)}]} for post, _ in rows]
    variants = {"text and image": {}, "text only": {"media": []}, "image only": {"text": ""}}
    if directory.name == "photo-pairs":
        variants["image under a fixed caption"] = {"text": FIXED_CAPTION}
    for name, fields in variants.items():
        verdicts = scorer.score_many(post | fields for post in posts)
        scored = [
            (labels.sarcastic, verdict)
            for (_, labels), verdict in zip(rows, verdicts, strict=True)
            if verdict["sarcasm"]
        ]
        print_result(f"{directory.name}, {name}", format_metrics(*zip(*scored, strict=True)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a directory of the public sets")
    parser.add_argument("--sets", nargs="+", choices=SPLITS, default=list(SPLITS))
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    with Scorer(options.model, allow_media_paths=True) as scorer:
        for name in options.sets:
            print_set_metrics(scorer, options.data.resolve() / name)


if __name__ == "__main__":
    main()
