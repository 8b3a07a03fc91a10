"""Converting a post's HTML to its plain text. Anything that is not an HTML element, such as `<3`, stays text."""

import itertools
import re
from collections import Counter
from html.parser import HTMLParser

from deadpan.preprocessing.buffer import Edit, TextBuffer

_BLOCK_ELEMENTS = "p|br|hr|div|blockquote|pre|ul|ol|li|h[1-6]|table|thead|tbody|tr|td|th|html|body|details|summary"
_INLINE_ELEMENTS = "a|span|b|i|u|s|em|strong|del|ins|strike|code|q|sub|sup|small|mark|abbr|font|ruby|img|wbr"
_HIDDEN_ELEMENTS = "script|style|head|rt|rp"
_ANY_ELEMENT = f"{_BLOCK_ELEMENTS}|{_INLINE_ELEMENTS}|{_HIDDEN_ELEMENTS}"
_BLOCK_NAME = re.compile(_BLOCK_ELEMENTS)
_HIDDEN_NAME = re.compile(_HIDDEN_ELEMENTS)
_ELEMENT_NAME = re.compile(_ANY_ELEMENT)
_VOID_NAMES = frozenset({"br", "hr", "img", "wbr"})
_DELIMITERS = {"code": "`", "q": '"'}

_TAG_NAME = re.compile(rf"<(/?)({_ANY_ELEMENT})(?=[\s/>])", re.IGNORECASE)
_UNPAIRED_MARKUP = re.compile(r"\A\s*<p>|<br ?/?>|<(?:a|img|span|p|div) [\w-]{1,30}=", re.IGNORECASE)
# An image's `alt` is part of the text only if the image is an emoji.
_EMOJI_ALT = re.compile(r":[\w+-]+:|[^\w\x00-\x7f]+")


def convert_html(buffer: TextBuffer) -> None:
    """Remove the tags, if the text is HTML. A block ends a line, and the lines of a `blockquote` start with `>`."""
    if "<" in buffer.text and _is_html(buffer.text):
        buffer.apply_edits(_HtmlConverter(buffer.text).collect_edits())


def _is_html(text: str) -> bool:
    """A lone tag is not enough: in "use the <b> tag" and "great </s>" it is text."""
    opened_names = set()
    for slash, name in _TAG_NAME.findall(text):
        if not slash:
            opened_names.add(name.lower())
        elif name.lower() in opened_names:
            return True
    return _UNPAIRED_MARKUP.search(text) is not None


class _HtmlConverter(HTMLParser):
    def __init__(self, text: str) -> None:
        super().__init__()
        self._text = text
        self._line_offsets = [0, *itertools.accumulate(len(line) + 1 for line in text.split("\n"))]
        self._edits: list[Edit] = []
        self._open_counts = Counter[str]()
        self._hidden_name: str | None = None
        self._hidden_start = 0

    def collect_edits(self) -> list[Edit]:
        self.feed(self._text)
        self.close()
        return self._edits

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden_name or not _ELEMENT_NAME.fullmatch(tag):
            return
        attributes = dict(attrs)
        start = self._get_offset()
        # Mastodon hides this paragraph, a link to the quoted post, from clients that show quotes.
        if _HIDDEN_NAME.fullmatch(tag) or "quote-inline" in (attributes.get("class") or "").split():
            self._hidden_name = tag
            self._hidden_start = start
            return
        if tag not in _VOID_NAMES:
            self._open_counts[tag] += 1
        alt = attributes.get("alt") or ""
        replacement = alt if _EMOJI_ALT.fullmatch(alt) else self._get_replacement(tag)
        self._edits.append(Edit(start, start + len(self.get_starttag_text() or ""), replacement))

    def handle_endtag(self, tag: str) -> None:
        start = self._get_offset()
        # The parser also calls this for a self-closing start tag.
        if not self._text.startswith("</", start):
            return
        end = self._text.find(">", start) + 1 or len(self._text)
        if tag == self._hidden_name:
            self._edits.append(Edit(self._hidden_start, end, ""))
            self._hidden_name = None
        # An unpaired </s> is a sarcasm tag.
        elif not self._hidden_name and _ELEMENT_NAME.fullmatch(tag) and (tag != "s" or self._open_counts[tag]):
            self._open_counts[tag] = max(0, self._open_counts[tag] - 1)
            self._edits.append(Edit(start, end, self._get_replacement(tag)))

    def handle_data(self, data: str) -> None:
        if self._open_counts["blockquote"] and not self._hidden_name:
            line, _ = self.getpos()
            # An entity can also decode to a line break, so the source's line breaks are counted up to the next tag.
            end = self._text.find("<", self._get_offset())
            line_count = self._text.count("\n", self._get_offset(), len(self._text) if end < 0 else end)
            self._edits += (Edit(offset - 1, offset, " ") for offset in self._line_offsets[line : line + line_count])

    def handle_comment(self, data: str) -> None:
        start = self._get_offset()
        if not self._hidden_name and self._text.startswith(comment := f"<!--{data}-->", start):
            self._edits.append(Edit(start, start + len(comment), ""))

    def _get_replacement(self, tag: str) -> str:
        if _BLOCK_NAME.fullmatch(tag):
            return "\n> " if self._open_counts["blockquote"] else "\n"
        return _DELIMITERS.get(tag, "")

    def _get_offset(self) -> int:
        line, column = self.getpos()
        return self._line_offsets[line - 1] + column
