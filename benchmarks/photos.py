"""Posts with new photos, scored in process by this checkout and by another one, in alternating rounds."""

import argparse
import contextlib
import random
import sys
from pathlib import Path

from tests.support.media import create_inline_media

from benchmarks.common import print_result
from benchmarks.comparison import ScorerProcess
from deadpan.files.reader import read_labelled_posts

WARMUP_POST_COUNT = 4


def read_photo_posts(files):
    """Return shuffled posts whose photos and texts are all distinct, so that nothing is read from the cache."""
    texts_by_photo = {
        (file.parent / post.media[0].path).read_bytes(): post.text
        for file in files
        for post, _ in read_labelled_posts(file)
    }
    photos_by_text = {text: photo for photo, text in texts_by_photo.items()}
    posts = [{"text": text, "media": [create_inline_media(photo)]} for text, photo in photos_by_text.items()]
    random.Random(0).shuffle(posts)
    return posts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="files of real posts with one photo each")
    parser.add_argument("--baseline", type=Path, required=True, help="the `deadpan` program of another checkout")
    parser.add_argument("--model", default="default", help="this checkout's model")
    parser.add_argument("--posts", type=int, default=32, help="the number of posts per round")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    posts = read_photo_posts(options.files)
    post_count = options.posts * options.rounds
    if len(posts) < post_count + WARMUP_POST_COUNT:
        parser.error(f"the files have {len(posts)} distinct posts, and {post_count + WARMUP_POST_COUNT} are needed")
    baseline = ScorerProcess(options.baseline.with_name("python"), "default")
    current = ScorerProcess(sys.executable, options.model)
    with contextlib.ExitStack() as processes:
        for scorer in (baseline, current):
            processes.enter_context(scorer.process)
        for scorer in (baseline, current):
            scorer.score(posts[-WARMUP_POST_COUNT:])
        for start in range(0, post_count, options.posts):
            for scorer in (baseline, current):
                scorer.measure_round(posts[start : start + options.posts])
    for name, scorer in (("The baseline", baseline), ("This checkout", current)):
        if any("image" not in verdict.get("used", ()) for verdict in scorer.verdicts):
            sys.exit("a scorer did not read a photo")
        flagged_count = sum(verdict["sarcasm"]["sarcastic"] for verdict in scorer.verdicts)
        speed = f"{post_count / scorer.seconds:.1f} posts/s, {1000 * scorer.cpu_seconds / post_count:.0f} CPU ms each"
        print_result(name, f"{speed}, {flagged_count} of {post_count} flagged")
    print_result("Speed-up in posts/s", f"{baseline.seconds / current.seconds:.2f} ×")
    print_result("Speed-up in CPU time", f"{baseline.cpu_seconds / current.cpu_seconds:.2f} ×")


if __name__ == "__main__":
    main()
