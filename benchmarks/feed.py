"""A feed-like mix of real posts."""

import gzip
import json
import random

REPLY_FRACTION = 0.3


def read_feed(paths, count):
    """Return `count` posts with distinct texts and no `lang`, from JSON Lines files or directories of them.

    A reply's parent is another text of the files, which no other post has.
    """
    lines = []
    for path in paths:
        for file in sorted(path.glob("*.jsonl*")) if path.is_dir() else [path]:
            lines += (gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()).splitlines()
    rng = random.Random(0)
    texts = list(dict.fromkeys(json.loads(line)["text"] for line in rng.sample(lines, min(len(lines), 2 * count))))
    posts = []
    try:
        for index in range(count):
            post = {"id": str(index), "text": texts.pop()}
            posts.append(post | {"context": [texts.pop()]} if rng.random() < REPLY_FRACTION else post)
    except IndexError:
        raise SystemExit(f"the files have too few distinct texts for {count} posts") from None
    return posts
