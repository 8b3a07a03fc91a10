"""Recognising the containers that may hold audio, without parsing them."""

import base64
import mimetypes
import re

from deadpan.schemas.post import Media

_AUDIO_CONTAINER_SIGNATURE = re.compile(
    rb"""
    .{4}ftyp(?!avi[fs]|he[iv][cxms]|m[is]f1)  # MP4, M4A and MOV, but not AVIF or HEIF
    | .{4}(?:moov|mdat|wide|free)             # older MOV
    | \x1a\x45\xdf\xa3                        # Matroska and WebM
    | RIFF.{4}WAVE | OggS | fLaC
    | ID3 | \xff[\xe0-\xff]                   # MP3 and AAC
    """,
    re.VERBOSE | re.DOTALL,
)
_BASE64_SIGNATURE = re.compile(r"[A-Za-z0-9+/_-]{16}")
_MAX_NAME_LENGTH = 2_048


def is_audio_container(content: bytes) -> bool:
    """Return whether `content` starts like a video or an audio file."""
    return _AUDIO_CONTAINER_SIGNATURE.match(content) is not None


def may_have_audio(media: Media) -> bool:
    """Guess, before the item is loaded, from its inline bytes, its data URL's type or its file extension."""
    name = (media.data or media.url or media.path or "")[:_MAX_NAME_LENGTH]
    if media.data and (signature := _BASE64_SIGNATURE.match(name)):
        return is_audio_container(base64.urlsafe_b64decode(signature[0]))
    # Unlike guess_type, this never raises on a malformed URL.
    media_type = name[5:] if name.startswith("data:") else mimetypes.guess_file_type(name.partition("?")[0])[0]
    return (media_type or "").startswith(("audio/", "video/"))
