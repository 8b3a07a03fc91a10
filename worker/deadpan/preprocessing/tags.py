"""Tags by which writers declare their own sarcasm, such as `/s` and `#sarcasm`."""

import bisect
import re

from deadpan.preprocessing.buffer import Edit, TextBuffer
from deadpan.preprocessing.html_text import convert_html

_SLASH = r"(?<![\w/\\=~])(?:</s>|/(?:s|sarc|sarcasm)(?![\w/]|[.:=-]\w))|</sarcasm>"
_SARCASM_TAG = re.compile(rf"{_SLASH}|#(?:sarcasm|sarcastic|sarkas|sarkasme|not)(?!\w)", re.IGNORECASE)
_OPENING_TAG = re.compile("<sarcasm>", re.IGNORECASE)
_LABEL_TAG = re.compile(rf"{_SARCASM_TAG.pattern}|{_OPENING_TAG.pattern}|#(?:irony|ironic)(?!\w)", re.IGNORECASE)

# Quotations, code and struck-through text are not the writer's own statement.
_QUOTED = re.compile(
    r'(?<!\w)"[^"]{1,1000}+"'
    r"|(?<!\w)'(?=\S)(?:[^'\n]|(?<=\w)'(?=\w)){1,300}+'"
    r'|„[^„"]{1,1000}+"|«[^«»]{1,1000}+»|「[^「」]{1,1000}+」'
    r"|```[^`]*+```|`[^`\n]{1,300}+`|<s>[^<]{0,300}+</s>|~~[^~\n]{1,300}+~~"
)
# After one of these the tag is a noun of the sentence: "you forgot the /s", "a paper on #sarcasm".
_MENTIONED_AFTER = re.compile(
    r"(?:(?<![^\s(\[])(?:an?|the|your|my|of|about|without|w/o|understands?|detect(?:s|ing)?|uses?|using"
    r"|add(?:s|ed|ing)?|(?:to|should|just) (?:put|type|write)|forg[eo]t|needs?|need for|tag|hashtag|called|word"
    r"|(?:ends?|ended|ending)(?: \w+)? with|what is|what's|(?:is|was) (?:this|that)"
    r"|tentang|pakai|pake|tanpa|lupa|(?:paper|talk|book|study|research|essay|article|lecture|thesis) on) +"
    r"""|(?<!\S)["'`])$""",
    re.IGNORECASE,
)
_DENIED_AFTER = re.compile(
    r"\b(?:not|no|non|never|zero|isn'?t|wasn'?t|ain'?t|bukan|nahi|sin|sem|sans|kein|nicht)"
    r"(?: (?:even|really|being|actually))?[ -]+$",
    re.IGNORECASE,
)
# Here such a word ends the writer's sentence: "Sure, why not /s", "Just what we need /s".
_SENTENCE_FINAL_IDIOM = re.compile(
    r"\b(?:(?:why|course|certainly|surely|absolutely|obviously|hope|guess|or|could|would) not|(?:oh|hell|god) no"
    r"|oh my|what(?: \w+){1,3} needs?|(?:worry|care|complain) about|proud of|(?:i|totally) understand) +$",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"(?:(?<![a-z])(?:[kmgt]i?(?:b|bits?|bytes?)|km|rad|req|reqs|ops|msgs?)"
    r"|\d[km]? ?(?:b|bits?|bytes?|[cm]?m[23]?|ft|feet|met(?:er|re)s?|miles?|m?l|lit(?:er|re)s?|k?g|frames?|requests?"
    r"|quer(?:y|ies)|tokens?|messages?|events?|packets?|records?|rows?|posts?|samples?|transactions?|it|hits?)) +$",
    re.IGNORECASE,
)
_TONE_INDICATOR = r"(?:s|sarc|sarcasm|j|jk|hj|lh|srs|nsrs|gen|pos|neg|nm|rant)\b"
_SWITCH = rf"/(?!{_TONE_INDICATOR})[a-z?]{{1,8}}(?::\S+)?"
_COMMAND = re.compile(
    r"(?:\b(?:robocopy|xcopy|findstr|rmdir|regsvr32|taskkill|icacls|msiexec|attrib|reg (?:query|delete))(?: \S+){0,4}"
    rf"|(?:\b(?:dir|del|rd|cd|ls|shutdown|cmd)|\.exe)(?: \S*[\\*.:]\S*)?|(?<!\S){_SWITCH}|\b[a-z]:\\\S*) +$",
    re.IGNORECASE,
)
_NEXT_SWITCH = re.compile(rf" +{_SWITCH}(?!\S)", re.IGNORECASE)

_SENTENCE_CONTINUES = re.compile(r" +(?!http\b|lol\b|lmao\b|haha|wkwk|btw\b|obviously\b)([^\W\d])|\?")
_PREDICATE = re.compile(
    r" +(?:is|was|means?|stands|tags?|flag|switch|option|detection|can|has|does|itu|adalah|ka|hai)\b", re.IGNORECASE
)
_SENTENCE_END = re.compile(r"(?:^|[^\w\s,])\s*$")
_LOOKBEHIND_CHARACTERS = 80
# Checking a tag is slow, so only the last of a text are checked.
_MAX_CHECKED_TAGS = 100


def remove_sarcasm_tags(buffer: TextBuffer) -> bool:
    """Remove the tags that the writer applies to their own words, and return whether there were any.

    Links must already be masked. A text that has nothing but tags keeps them.
    """
    text = buffer.text
    if ("/" not in text and "#" not in text) or not (tags := list(_SARCASM_TAG.finditer(text))):
        return False
    quote_boundaries = [offset for quoted in _QUOTED.finditer(text) for offset in quoted.span()]
    edits = [
        Edit(*tag.span(), "")
        for tag in tags[-_MAX_CHECKED_TAGS:]
        if bisect.bisect(quote_boundaries, tag.start()) % 2 == 0 and _is_used_as_tag(tag)
    ]
    if not edits:
        return False
    if sum(edit.end - edit.start for edit in edits) < len("".join(text.split())):
        buffer.apply_edits(edits)
        buffer.substitute(_OPENING_TAG, "")
    return True


def remove_label_tags(text: str) -> str:
    """Remove every tag that would leak a label. HTML that has one is converted to plain text."""
    buffer = TextBuffer(text)
    convert_html(buffer)
    untagged, tag_count = _LABEL_TAG.subn("", buffer.text)
    return untagged if tag_count else text


def _is_used_as_tag(tag: re.Match[str]) -> bool:
    text = tag.string
    before = text[max(0, tag.start() - _LOOKBEHIND_CHARACTERS) : tag.start()]
    if (_MENTIONED_AFTER.search(before) or _DENIED_AFTER.search(before)) and not _SENTENCE_FINAL_IDIOM.search(before):
        return False
    if tag[0].lower() == "/s" and (
        _UNIT.search(before) or _COMMAND.search(before) or _NEXT_SWITCH.match(text, tag.end())
    ):
        return False
    following = _SENTENCE_CONTINUES.match(text, tag.end())
    if following is None:
        return True
    if following[1] is None or _PREDICATE.match(text, tag.end()) or tag[0].lower() == "#not":
        return False
    return tag[0][0] != "#" or following[1].isupper() or bool(_SENTENCE_END.search(before))
