"""Loading a media item's bytes from inline data, a URL or a file."""

import asyncio
import base64
import re
from collections.abc import Awaitable, Callable
from pathlib import Path

from deadpan.media import limits
from deadpan.media.limits import MediaError
from deadpan.schemas.post import Media

_DATA_URL = re.compile(r"data:[^,]{0,200};base64,")


async def load_content(media: Media, base_directory: Path | None, fetch: Callable[[str], Awaitable[bytes]]) -> bytes:
    """Return the item's bytes. Raises MediaError."""
    if media.unsupported:
        raise MediaError("unsupported_embed", "this kind of attachment is not read")
    if media.data or (media.url and _DATA_URL.match(media.url)):
        return await asyncio.to_thread(_decode_base64, media.data or media.url or "")
    if media.url:
        return await fetch(media.url)
    if media.path:
        return await asyncio.to_thread(read_media_file, media.path, base_directory)
    raise MediaError("invalid_media", "the item has no url, data or path")


def read_media_file(path: str, base_directory: Path | None) -> bytes:
    """Return the file's bytes. Raises MediaError, also if `base_directory` is None."""
    if base_directory is None:
        raise MediaError("path_not_allowed", "a post from Kafka can't name a file")
    file = base_directory / path
    try:
        if not file.is_file():
            raise MediaError("not_found", "there is no such file")
        limits.check_byte_count(file.stat().st_size)
        return file.read_bytes()
    except OSError as error:
        raise MediaError("not_found", f"the file can't be read ({error.strerror})") from None


def _decode_base64(text: str) -> bytes:
    unpadded = "".join(_DATA_URL.sub("", text, count=1).split()).rstrip("=")
    limits.check_byte_count(len(unpadded) * 3 // 4)
    try:
        return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), b"-_", validate=True)
    except ValueError:
        raise MediaError("invalid_media", "`data` is not base64") from None
