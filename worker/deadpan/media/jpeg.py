"""Loading a JPEG, also if it lacks its last bytes."""

import io
import re

import numpy as np
from PIL import Image

_END_OF_IMAGE = b"\xff\xd9"
# A start-of-scan segment of one, three or four components. It ends with Ss, Se, and Ah and Al in one byte.
_SCAN_HEADER = re.compile(rb"\xff\xda\x00(?:\x08.{3}|\x0c.{7}|\x0e.{9}).(.)(.)", re.DOTALL)
_LAST_COEFFICIENT = 63
_MISSING_BLOCK_VALUE = 128
_BLOCK_HEIGHT = 16
_MAX_MISSING_FRACTION = 0.1


def load_jpeg(image: Image.Image, content: bytes) -> Image.Image:
    """Return `image`, opened from `content`, loaded. Raises OSError if more than its last rows or detail is missing."""
    try:
        image.load()
    except OSError:
        if not _has_final_scan(content):
            raise
        repaired = Image.open(io.BytesIO(_remove_partial_segment(content) + _END_OF_IMAGE), formats=["JPEG"])
        repaired.draft(None, image.size)
        if _count_missing_rows(repaired) > max(_BLOCK_HEIGHT, _MAX_MISSING_FRACTION * repaired.height):
            raise
        return repaired
    return image


def _has_final_scan(content: bytes) -> bool:
    """A progressive JPEG that ends before a scan of full precision would decode to a blur."""
    return any(end[0] == _LAST_COEFFICIENT and bits[0] & 0x0F == 0 for end, bits in _SCAN_HEADER.findall(content))


def _remove_partial_segment(content: bytes) -> bytes:
    """Remove a Huffman table or scan header that `content` ends within."""
    start = max(content.rfind(b"\xff\xc4"), content.rfind(b"\xff\xda"))
    length = max(2, int.from_bytes(content[start + 2 : start + 4]))
    return content[:start] if start + 2 + length >= len(content) else content


def _count_missing_rows(image: Image.Image) -> int:
    """The decoder fills the blocks that it has no data for with mid-grey."""
    rows = np.asarray(image).reshape(image.height, -1)
    is_missing = ((rows == _MISSING_BLOCK_VALUE) | (rows == _MISSING_BLOCK_VALUE - 1)).all(1)
    return int(np.cumprod(is_missing[::-1]).sum())
