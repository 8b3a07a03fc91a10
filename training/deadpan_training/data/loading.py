"""Loading directories of labelled posts, with the worker's file reader and preprocessing."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from deadpan.errors import DeadpanError
from deadpan.evaluation.labels import parse_sampling_weight
from deadpan.files.reader import get_labelled_post, parse_file, read_labelled_posts
from deadpan.observability.console import console
from deadpan.preprocessing.context import CONTEXT_DEPTH, prepare_context
from deadpan.preprocessing.language import normalize_language_tag
from deadpan.preprocessing.scenes import PHOTO_PREFIX
from deadpan.preprocessing.tags import remove_label_tags
from deadpan.preprocessing.text import prepare_text
from deadpan.schemas.emotions import EMOTIONS
from deadpan.schemas.mapping import FieldMapping
from deadpan.schemas.post import Labels, Post
from deadpan.schemas.record import drop_filtered
from deadpan_training.data.emoji_meanings import RATINGS_FILE
from deadpan_training.data.examples import UNLABELLED, UNLABELLED_SOURCE, Corpus, Example

_BUILTIN_SOURCE_DIRECTORY = Path(__file__).parent / "sources"
_DESCRIPTION_PREAMBLE = re.compile(r"^The image (?:is|\w+s) ")


def find_sources(paths: Iterable[Path]) -> list[Path]:
    """Return the source directories. Each path is a source, or a directory of sources."""
    sources: list[Path] = []
    for path in paths:
        if not path.is_dir():
            raise DeadpanError(f"--data: {path} is not a directory")
        candidates = [path] if _is_source(path) else sorted(filter(_is_source, path.iterdir()))
        if not candidates:
            raise DeadpanError(f"--data: {path} has no train file, such as train.jsonl or train.csv")
        sources += [candidate.resolve() for candidate in candidates]
    return sources


def select_sources(sources: list[Path], names: list[str] | None) -> list[Path]:
    """Return the sources with the given names, or all for None. Raises DeadpanError if a name has no source.

    A built-in source is used if `names` has it and `sources` does not.
    """
    builtin_names = set(names or ()) - {source.name for source in sources}
    sources = sources + [path for path in sorted(_BUILTIN_SOURCE_DIRECTORY.iterdir()) if path.name in builtin_names]
    if missing_names := set(names or ()) - {source.name for source in sources}:
        raise DeadpanError(f"--data lacks sources that the recipe names: {', '.join(sorted(missing_names))}")
    return [source for source in sources if names is None or source.name in names]


def list_split_files(source: Path, split: str) -> list[Path]:
    return sorted(source.glob(f"{split}.*"))


def load_corpus(
    sources: list[Path],
    emoji_meanings: Mapping[str, str],
    described_sources: Collection[str] = (),
    add_speech: Callable[[Post, Path], Post] | None = None,
) -> Corpus:
    """Return the labelled train and dev examples. In `described_sources`, a post's `description` is its parent.

    `add_speech` takes a post and its source directory, and returns the post with its speech in its text.
    """
    train = _load_split(sources, "train", emoji_meanings, described_sources, add_speech)
    dev = _load_split(sources, "dev", emoji_meanings, described_sources, add_speech)
    dev_texts = {example.text for example in dev}
    if overlap_count := sum(example.text in dev_texts for example in train):
        console.print(f"Warning: {overlap_count} training texts are also in dev, which inflates its metrics")
    return Corpus(train, dev)


def load_builtin_dev_examples(emoji_meanings: Mapping[str, str]) -> list[Example]:
    """Return the dev split of the built-in source `written`, which is model-written and model-labelled."""
    return _load_split([_BUILTIN_SOURCE_DIRECTORY / "written"], "dev", emoji_meanings, ())


def load_unlabelled_examples(data: list[Path], names: list[str], emoji_meanings: Mapping[str, str]) -> list[Example]:
    """Return the texts of the directories with the given names, each of which is in `data` or directly under it."""
    examples: list[Example] = []
    for name in names:
        directory = next(
            (path for root in data for path in (root, root / name) if path.name == name and path.is_dir()), None
        )
        if directory is None:
            raise DeadpanError(f"--data lacks {name}, which the recipe's `unlabelled_sources` names")
        for path in list_split_files(directory, "train") or sorted(directory.glob("*.jsonl*")):
            posts = _build_examples(directory, read_labelled_posts(path), emoji_meanings)
            examples += (Example(UNLABELLED_SOURCE, post.text, post.lang, post.context) for post in posts)
    return examples


def _is_source(directory: Path) -> bool:
    return bool(list_split_files(directory, "train")) or (directory / RATINGS_FILE).exists()


def _read_described_posts(path: Path) -> Iterator[tuple[Post, Labels]]:
    for record in drop_filtered(parse_file(path, FieldMapping({"meta": "description"}))):
        post, labels = get_labelled_post(record)
        if isinstance(post.meta, str):
            first_sentence = post.meta.partition(". ")[0].rstrip(".")
            post = post.model_copy(update={"context": [PHOTO_PREFIX + _DESCRIPTION_PREAMBLE.sub("", first_sentence)]})
        yield post, labels


def _load_split(
    sources: list[Path],
    split: str,
    emoji_meanings: Mapping[str, str],
    described_sources: Collection[str],
    add_speech: Callable[[Post, Path], Post] | None = None,
) -> list[Example]:
    examples: list[Example] = []
    for source in sources:
        for path in list_split_files(source, split):
            posts = _read_described_posts(path) if source.name in described_sources else read_labelled_posts(path)
            if add_speech:
                posts = ((add_speech(post, source), labels) for post, labels in posts)
            examples += (example for example in _build_examples(source, posts, emoji_meanings) if example.has_labels)
    if not examples:
        raise DeadpanError(f"--data: no {split} file has a post with text and a label")
    return examples


def _build_examples(
    source: Path, posts: Iterable[tuple[Post, Labels]], emoji_meanings: Mapping[str, str]
) -> list[Example]:
    examples = []
    tagged_count = 0
    for post, labels in posts:
        untagged_text = remove_label_tags(post.text)
        tagged_count += untagged_text != post.text
        text = prepare_text(untagged_text, emoji_meanings)
        if not text.model_input:
            continue
        # Unless the post is labelled sarcastic, its surface emotion is its emotion.
        surface_emotion = labels.surface_emotion or (None if labels.sarcastic else labels.emotion)
        examples.append(
            Example(
                source=source.name,
                text=text.model_input,
                lang=normalize_language_tag(post.lang) if post.lang else None,
                context=prepare_context(post.context, emoji_meanings) or ((text.quotation,) if text.quotation else ()),
                is_context_truncated=sum(map(bool, post.context)) > CONTEXT_DEPTH,
                sarcastic=UNLABELLED if labels.sarcastic is None else int(labels.sarcastic),
                emotion=EMOTIONS.index(labels.emotion) if labels.emotion else UNLABELLED,
                surface_emotion=EMOTIONS.index(surface_emotion) if surface_emotion else UNLABELLED,
                normalized_text=text.normalized,
                image_path=next((str(source / media.path) for media in post.media if media.path), None),
                sampling_weight=parse_sampling_weight(post),
            )
        )
    if tagged_count:
        console.print(f"Warning: {source.name}: removed label tags such as #sarcasm from {tagged_count} posts")
    return examples
