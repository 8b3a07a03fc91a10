"""Masking links and handles, in the syntax of Twitter, Mastodon, Bluesky, Reddit, Discord and Slack."""

import re

from linkify_it.tlds import TLDS

from deadpan.preprocessing.buffer import TextBuffer

HANDLE = "@user"
LINK = "http"

_TOP_LEVEL_DOMAINS = frozenset(TLDS)
# Without a scheme or a path, most top-level domains are more often a missing space or a file name: "ok.so", "a.py".
_UNAMBIGUOUS_DOMAIN = re.compile(
    r"\.(?:(?i:com|org|net|edu|gov)|io|ai|co|info|biz|app|dev|xyz|social|blog|tv|gg|fm|ly|uk|eu|fr|nl|br|jp|ru|nz)$"
)

# U+0300 to U+0DFF has the combining marks of most scripts, which \w excludes.
_URL_CHARACTER = r"[\w\u0300-\u05ff\u0900-\u0dff/#@$&+=%-]"
# Punctuation belongs to a link only if more of the link follows, and "!!" or "?!" never does.
_URL_TAIL = rf"(?:{_URL_CHARACTER}++|\([^\s()]{{0,200}}\)|(?![!?]{{2}})[.,:;!?'*~|^\[\]]{{1,9}}+(?={_URL_CHARACTER}))*+"
_LINK = re.compile(rf"(?:(?:https?|ftp|\bat)://|\bwww\.){_URL_TAIL}", re.IGNORECASE)
_DOMAIN_HINT = re.compile(r"\.[a-zA-Z]{2}")
# Bluesky displays a link without its scheme, and truncates its path with "...".
_SCHEMELESS_LINK = re.compile(
    r"(?<![\w@/-])(?<![\w-]\.)(?P<host>(?:[a-zA-Z0-9-]{1,63}+\.){1,8}(?P<tld>[a-zA-Z]{2,24}+))(?![\w@])"
    rf"(?::\d{{2,5}})?(?:(?P<path>/|\?(?=\w{{1,30}}=)|#(?=\w)){_URL_TAIL}(?:\.\.\.)?)?"
)
_MARKDOWN_LINK = re.compile(rf"!?\[([^\[\]\n]{{0,300}})\]\((?:{LINK}|/[^\s()]{{0,200}})(?: \"[^\"\n]{{0,200}}\")?\)")

_HANDLE = re.compile(r"(?<![\w@])@\w+(?:(?:\.xn--|[.-])\w+)*(?:@\w+(?:[.-]+\w+)*)?")
_REDDIT_HANDLE = re.compile(r"(?<![\w/])/?u/[\w-]{3,20}(?![\w/])")

_BRACKETED_TOKENS = [
    # The masks of public data sets.
    (re.compile(r"<(?:url|link)>", re.IGNORECASE), LINK),
    (re.compile(r"<user(?:name)?>"), HANDLE),
    (re.compile("<hashtag>"), ""),
    (re.compile("<num>"), "10"),
    # Discord and Slack.
    (re.compile(r"<(?:@[!&]?\w{1,30}|!(?:here|channel|everyone|subteam\^\w{1,30}))(?:\|[^<>]{0,100})?>"), f"{HANDLE} "),
    (re.compile(r"<#\w{1,30}(?:\|[^<>]{0,100})?>"), "#channel"),
    (re.compile(r"<a?(:\w{1,64}:)\d{1,30}>"), r" \1 "),
    (re.compile(r"<(?:https?://|mailto:|!date\^)[^<>|]++\|([^<>]{1,300})>"), r"\1"),
    (re.compile(r"<https?://[^<>\s]*+>"), LINK),
]
_DATA_SET_NAME = re.compile(r"\[NAME\]")


def mask_links_and_handles(buffer: TextBuffer) -> None:
    """Replace each link with LINK and each handle with HANDLE. A link with a label becomes its label."""
    if "<" in buffer.text:
        for pattern, replacement in _BRACKETED_TOKENS:
            buffer.substitute(pattern, replacement)
    if "://" in buffer.text or "www." in buffer.text.lower():
        buffer.substitute(_LINK, LINK)
    if _DOMAIN_HINT.search(buffer.text):
        buffer.substitute(_SCHEMELESS_LINK, _mask_schemeless_link)
    if "[" in buffer.text:
        buffer.substitute(_MARKDOWN_LINK, lambda link: link[1] or LINK)
        buffer.substitute(_DATA_SET_NAME, HANDLE)
    if "@" in buffer.text:
        buffer.substitute(_HANDLE, HANDLE)
    if "u/" in buffer.text:
        buffer.substitute(_REDDIT_HANDLE, HANDLE)


def _mask_schemeless_link(link: re.Match[str]) -> str:
    if link["path"]:
        return LINK if link["tld"].lower() in _TOP_LEVEL_DOMAINS else link[0]
    return LINK if _UNAMBIGUOUS_DOMAIN.search(link["host"]) else link[0]
