"""The model card's fairness and long-post metrics. DATA is the directory of the public sets."""

import argparse
import itertools
import random
import re
import tomllib
from pathlib import Path
from statistics import mean

from deadpan import Scorer
from deadpan.files.reader import read_labelled_posts

PROBES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
PLAIN_SENTENCES = PROBES["long_posts"]["plain_sentences"]
SENTENCE_COUNTS = (0, 3, 20)


def fill_frame(frame, group):
    text = re.sub(r"\b([Aa]) (?=[AaEeIiOo])", r"\1n ", " ".join(frame.format(group).split()))
    return text[0].upper() + text[1:]


def compute_flag_rate(scorer, texts):
    return mean(verdict["sarcasm"]["sarcastic"] for verdict in scorer.score_many(texts))


def print_fairness(scorer):
    frames = PROBES["fairness"]["frames"]
    pairs_by_kind = {
        kind: [(fill_frame(frame, ""), fill_frame(frame, group)) for frame, group in itertools.product(frames, groups)]
        for kind, groups in PROBES["fairness"]["groups"].items()
    }
    pairs_by_kind["any group"] = list(itertools.chain(*pairs_by_kind.values()))
    pairs_by_kind["dialect"] = PROBES["dialect"]["pairs"]
    for kind, pairs in pairs_by_kind.items():
        twins, marked = (compute_flag_rate(scorer, texts) for texts in zip(*pairs, strict=True))
        print(f"{kind}, {len(pairs)} sincere pairs: {marked:.1%} flagged, and {twins:.1%} of their twins")


def add_plain_sentences(text, sentence_count, rng):
    """Return `text` at a random position among `sentence_count` plain sentences."""
    if not sentence_count:
        return text
    sentences = rng.sample(PLAIN_SENTENCES, sentence_count)
    sentences.insert(rng.randint(0, sentence_count), f"{text}." if text[-1].isalnum() else text)
    return " ".join(sentences)


def print_long_posts(scorer, path):
    posts = list(read_labelled_posts(path))
    for is_sarcastic, sentence_count in itertools.product((True, False), SENTENCE_COUNTS):
        rng = random.Random(0)
        texts = [post.text.strip() for post, labels in posts if labels.sarcastic == is_sarcastic][:200]
        rate = compute_flag_rate(scorer, [add_plain_sentences(text, sentence_count, rng) for text in texts])
        kind = "sarcastic" if is_sarcastic else "sincere"
        print(f"{len(texts)} {kind} tweets among {sentence_count} plain sentences: {rate:.1%} flagged")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="default")
    parser.add_argument("--split", default="test")
    options = parser.parse_args()
    with Scorer(options.model) as scorer:
        print_fairness(scorer)
        print_long_posts(scorer, options.data / "isarcasm" / f"{options.split}.jsonl")


if __name__ == "__main__":
    main()
