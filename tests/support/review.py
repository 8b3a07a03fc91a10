"""A feed with known labels, and a stand-in for the reviewers who fill in a sample."""

import csv
import random

from tests.support.tiny import generate_labelled_posts


def generate_feed(count, seed):
    """Return the posts without labels, and each one's label by id.

    In the community `gaming`, the word "zorp" makes a post sarcastic, which the tiny model does not know.
    """
    rng = random.Random(seed)
    posts = generate_labelled_posts(count, seed)
    labels = {}
    for post in posts:
        post["meta"] = {"community": rng.choice(["gaming", "news"])}
        labels[post["id"]] = post.pop("labels")["sarcastic"]
        if post["meta"]["community"] == "gaming" and not labels[post["id"]] and rng.random() < 0.5:
            post["text"] = f"zorp {post['text']}"
            labels[post["id"]] = True
    return posts, labels


def read_table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def fill_in_labels(path, labels, strata=("flagged", "uncertain", "random")):
    rows = read_table(path)
    for row in rows:
        row["sarcastic"] = ("yes" if labels[row["id"]] else "no") if row["stratum"] in strata else ""
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
