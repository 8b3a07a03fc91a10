"""The limits on media, and the error for an item that can't be read."""

from deadpan.schemas.verdict import Skipped, create_skipped_part

MAX_ITEMS = 20
MAX_BYTES = 20 * 1024 * 1024
MAX_PIXELS = 64_000_000
MAX_KEY_FRAMES = 4
SAMPLED_FRAMES = 24
"""The number of evenly spaced frames of a video or animation that key frames are selected from."""
MAX_ANIMATION_FRAMES = 2_000
MAX_AUDIO_SECONDS = 60
MAX_REDIRECTS = 4
MAX_OCR_PIXELS = 1_000_000
"""A larger image is downscaled to this area before OCR."""
THUMBNAIL_SIDE = 224


class MediaError(Exception):
    """An item is skipped. `reason` contains no content or URL, and is an input of the verdict's id."""

    def __init__(self, code: str, reason: str, retryable: bool = False) -> None:
        super().__init__(reason)
        self.code = code
        self.retryable = retryable

    def to_skipped_part(self, part: str) -> Skipped:
        return create_skipped_part(part, self.code, str(self), self.retryable)


def check_byte_count(byte_count: int) -> None:
    """Raise MediaError if an item of this size is over the limit."""
    if byte_count > MAX_BYTES:
        raise MediaError("too_large", f"over {MAX_BYTES // 2**20} MB")
