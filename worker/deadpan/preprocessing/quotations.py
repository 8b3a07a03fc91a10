"""Separating quoted lines, which start with `>`, from the writer's own words."""

import re

from deadpan.preprocessing.buffer import TextBuffer

_NOT_A_QUOTATION = r"[!=<]|[_.,o^-]{1,9}[<>]|[:;][^\s\w]|:[A-Z3]\b|>*\d"
"""After `>`: a Reddit spoiler, an emoticon such as >_< or >:(, or a comparison such as >50%."""
# On Discord and Slack, ">>> " quotes the rest of the message.
_QUOTATION = re.compile(rf"^[ \t]*+(?:>>> (?!>)((?s:.*))|>(?!{_NOT_A_QUOTATION})[> \t]*+(.*))", re.MULTILINE)


def extract_quotation(buffer: TextBuffer) -> tuple[str, bool]:
    """Remove the quoted lines. Return their text, and whether the writer wrote anything else.

    If not, nothing is removed and the text is empty, so that a leading `>` can't hide a post from the model.
    """
    if ">" not in buffer.text or not (matches := _QUOTATION.findall(buffer.text)):
        return "", True
    if not _QUOTATION.sub("", buffer.text).strip():
        return "", False
    buffer.substitute(_QUOTATION, "")
    return "\n".join(block or line for block, line in matches), True
