"""Are `evidence.spans` faithful, and what do they cost?

python -m benchmarks.spans DATA/isarcasm/test.jsonl [--model large] [--repeats 0]
"""

import random
import statistics
import time

from benchmarks.common import parse_arguments, print_result, read_distinct_texts
from deadpan import Scorer
from deadpan.evaluation.statistics import compute_wilson_interval
from deadpan.pipeline.spans import split_sentences
from deadpan.preprocessing.tags import remove_label_tags
from deadpan.preprocessing.text import prepare_text


def select_control_range(text, span, rng):
    """Return a random range of the span's length that starts at a word. It overlaps the span as little as possible."""
    length = span["end"] - span["start"]
    last_start = len(text) - length
    starts = [0, last_start, *(index for index in range(1, last_start) if text[index - 1].isspace())]
    overlaps = [max(0, length - abs(start - span["start"])) for start in starts]
    start = rng.choice([start for start, overlap in zip(starts, overlaps, strict=True) if overlap == min(overlaps)])
    return start, start + length


def measure_faithfulness(scorer, texts):
    rng = random.Random(0)
    verdicts = list(scorer.score_many(texts))
    flagged = [
        (text, item["evidence"]["spans"])
        for text, item in zip(texts, verdicts, strict=True)
        if "spans" in item["evidence"]
    ]
    print_result("Flagged", f"{len(flagged):,} of {len(texts):,}")
    pairs = []
    for text, spans in flagged:
        if spans and len(split_sentences(prepare_text(text, {}).model_input)) > 1:
            ranges = [(spans[0]["start"], spans[0]["end"]), select_control_range(text, spans[0], rng)]
            pairs.append([f"{text[:start]} {text[end:]}" for start, end in ranges])
    outcomes = scorer.score_many(text for pair in pairs for text in pair)
    scores = [outcome["sarcasm"]["probability"] if outcome["sarcasm"] else 0 for outcome in outcomes]
    faithful_count = sum(span < control for span, control in zip(scores[::2], scores[1::2], strict=True))
    low, high = compute_wilson_interval(faithful_count / len(pairs), len(pairs))
    print_result(
        "Removing the top span lowers the score more than the control",
        f"{faithful_count} of {len(pairs)}: {faithful_count / len(pairs):.1%} ({low:.1%} to {high:.1%})",
    )


def measure_cpu_seconds(model, texts, spans):
    """A new scorer has a cold cache."""
    with Scorer(model, spans=spans) as scorer:
        list(scorer.score_many(f"warm-up {text}" for text in texts[:200]))
        started = time.process_time()
        list(scorer.score_many(texts))
        return time.process_time() - started


def main():
    arguments = parse_arguments(__doc__, model="default", repeats=5, posts=5_000)
    texts = [remove_label_tags(text) for text in read_distinct_texts(arguments.files)[: arguments.posts]]
    with Scorer(arguments.model) as scorer:
        print_result("Model", scorer.model)
        measure_faithfulness(scorer, texts)
    costs = [
        1 - measure_cpu_seconds(arguments.model, texts, "off") / measure_cpu_seconds(arguments.model, texts, "on")
        for _ in range(arguments.repeats)
    ]
    if costs:
        print_result(
            "Posts per CPU second lost to spans",
            f"{statistics.median(costs):.1%} ({min(costs):.1%} to {max(costs):.1%})",
        )


if __name__ == "__main__":
    main()
