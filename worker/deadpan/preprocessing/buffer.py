"""The mutable text that the preprocessing steps edit, with or without tracking the offsets of the text as sent."""

import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

Replacement = str | Callable[[re.Match[str]], str]

_WHITESPACE = re.compile(r"\s\s+|[^\S ]")
_OUTER_WHITESPACE = re.compile(r"^ | \Z")
# With the preceding character, which a combining mark composes with.
_NON_ASCII_RUN = re.compile(r"[\x00-\x7f]?[^\x00-\x7f]+")


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class TextBuffer:
    """Applies edits to `text`, and tracks nothing."""

    def __init__(self, text: str) -> None:
        self.text = text

    def apply_edits(self, edits: Iterable[Edit]) -> None:
        """Apply `edits`, which are in order and do not overlap."""
        parts: list[str] = []
        position = 0
        for start, end, replacement in edits:
            parts += (self.text[position:start], replacement)
            position = end
        self.text = "".join([*parts, self.text[position:]])

    def substitute(self, pattern: re.Pattern[str], replacement: Replacement, max_count: int = 0) -> None:
        self.text = pattern.sub(replacement, self.text, max_count)

    def convert_characters(self, convert: Callable[[str], str]) -> None:
        """Apply `convert`, which must leave ASCII unchanged and treat each run of other characters independently."""
        self.text = convert(self.text)

    def collapse_whitespace(self) -> None:
        self.text = " ".join(self.text.split())


class OffsetTrackingBuffer(TextBuffer):
    """Also keeps `source_spans`: for each character of `text`, the range of the initial text that produced it."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.source_spans = [(index, index + 1) for index in range(len(text))]

    def apply_edits(self, edits: Iterable[Edit]) -> None:
        edits = list(edits)
        if not edits:
            return
        spans: list[tuple[int, int]] = []
        position = 0
        for start, end, replacement in edits:
            spans += self.source_spans[position:start]
            if len(replacement) == end - start:
                spans += self.source_spans[start:end]
            else:
                spans += [(self.source_spans[start][0], self.source_spans[end - 1][1])] * len(replacement)
            position = end
        self.source_spans = spans + self.source_spans[position:]
        super().apply_edits(edits)

    def substitute(self, pattern: re.Pattern[str], replacement: Replacement, max_count: int = 0) -> None:
        self.apply_edits(
            Edit(*match.span(), match.expand(replacement) if isinstance(replacement, str) else replacement(match))
            for match in itertools.islice(pattern.finditer(self.text), max_count or None)
        )

    def convert_characters(self, convert: Callable[[str], str]) -> None:
        edits = []
        for run in _NON_ASCII_RUN.finditer(self.text):
            converted = convert(run[0])
            if converted == run[0]:
                continue
            parts = list(map(convert, run[0]))
            if "".join(parts) == converted:
                edits += [Edit(index, index + 1, part) for index, part in enumerate(parts, run.start())]
            else:
                edits.append(Edit(*run.span(), converted))
        self.apply_edits(edits)

    def collapse_whitespace(self) -> None:
        self.substitute(_WHITESPACE, " ")
        self.substitute(_OUTER_WHITESPACE, "")
