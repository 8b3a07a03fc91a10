"""Turning users' files into sources: applying a mapping, joining labels, and splitting off a dev set."""

import hashlib
import json
from collections import defaultdict
from pathlib import Path

from deadpan.errors import DeadpanError, RejectedError
from deadpan.evaluation.labels import WEIGHT_FIELD, LabelJoin, parse_annotation
from deadpan.evaluation.revisions import RevisionIndex
from deadpan.files.reader import parse_file
from deadpan.observability.console import console
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Labels, Post
from deadpan.schemas.record import Record, Rejection, drop_filtered
from deadpan_training.data.loading import find_sources, list_split_files

# Larger than usual, because fine-tuning keeps only the changes that dev supports.
_DEV_FRACTION = 0.3
_MAX_DEV_POSTS = 2_000


def prepare_sources(
    paths: list[Path], output_directory: Path, mapping: FieldMapping | None, label_join: LabelJoin | None, seed: int
) -> list[Path]:
    """Return the trainer's `data` for `paths`. What needs converting is written under `output_directory`.

    A file is always split. A directory without a dev file is split if no directory has one.
    """
    if missing_paths := [path for path in paths if not path.exists()]:
        raise DeadpanError(f"--data: {missing_paths[0]} does not exist")
    directories = [path for path in paths if path.is_dir()]
    sources = find_sources(directories)
    has_dev = any(list_split_files(source, "dev") for source in sources)
    keeps_directories = has_dev and not (mapping or label_join)
    prepared = list(directories) if keeps_directories else []
    inputs = [path for path in paths if not path.is_dir()] + ([] if keeps_directories else sources)
    for index, path in enumerate(inputs):
        files = {split: list_split_files(path, split) for split in ("train", "dev")}
        if not path.is_dir():
            files["train"] = [path]
        elif not files["train"]:
            prepared.append(path)
            continue
        train, dev = (
            [post for file in split_files for post in _read_labelled_posts(file, mapping, label_join)]
            for split_files in files.values()
        )
        if not (path.is_dir() and has_dev):
            train, dev = split_posts(train, seed)
            console.print(f"{path.name}: split into {len(train):,} labelled posts for train and {len(dev):,} for dev")
        source = output_directory / str(index) / (path.name if path.is_dir() else path.name.partition(".")[0] or "data")
        source.mkdir(parents=True)
        for split, posts in (("train", train), ("dev", dev)):
            lines = (json.dumps(post.model_dump(exclude_defaults=True)) + "\n" for post in posts)
            (source / f"{split}.jsonl").write_text("".join(lines), "utf-8")
        prepared.append(source)
    return prepared


def split_posts(posts: list[Post], seed: int) -> tuple[list[Post], list[Post]]:
    """Return train and dev, stratified by the sarcasm label. Posts with the same text stay in one split."""
    first_posts = {_compute_split_key(post, seed): post for post in reversed(posts)}
    keys_by_label = defaultdict[bool | None, list[bytes]](list)
    for key in sorted(first_posts):
        keys_by_label[first_posts[key].parse_labels().sarcastic].append(key)
    fraction = min(_DEV_FRACTION, _MAX_DEV_POSTS / max(len(first_posts), 1))
    dev_keys = {key for keys in keys_by_label.values() for key in keys[: round(fraction * len(keys))]}
    train = [post for post in posts if _compute_split_key(post, seed) not in dev_keys]
    return train, [post for post in posts if _compute_split_key(post, seed) in dev_keys]


def _compute_split_key(post: Post, seed: int) -> bytes:
    return hashlib.sha256(f"{seed} {' '.join(post.text.lower().split()) or post.id}".encode()).digest()


def _read_labelled_posts(file: Path, mapping: FieldMapping | None, label_join: LabelJoin | None) -> list[Post]:
    """Return the labelled posts, without those that were later edited or deleted unless a label names their text."""
    if not file.is_file():
        raise DeadpanError(f"--data: {file} is read twice, so it must be a regular file")
    revisions = RevisionIndex(parse_file(file, mapping))
    posts = []
    replaced_count = 0
    for record in drop_filtered(parse_file(file, mapping)):
        try:
            post = _get_post(record)
            own = parse_annotation(post)
        except RejectedError as error:
            raise DeadpanError(f"{file}, line {record.source['line']}: {error}") from None
        status = revisions.get_status(record)
        joined = label_join.join(post, status) if label_join else None
        labels, weight = joined or own
        if labels == Labels() or post.deleted:
            continue
        if status != "latest" and not joined:
            replaced_count += 1
            continue
        media = [
            item.model_copy(update={"path": str(file.resolve().parent / item.path)}) if item.path else item
            for item in post.media
        ]
        fields = {"labels": labels.model_dump(), "media": media, "meta": {WEIGHT_FIELD: weight}}
        posts.append(post.model_copy(update=fields))
    if replaced_count:
        console.print(f"{file}: {replaced_count:,} labelled rows are not used, because a later row has the same id")
    return posts


def _get_post(record: Record) -> Post:
    if isinstance(record.content, Rejection):
        raise RejectedError(record.content.code, record.content.message)
    return record.content
