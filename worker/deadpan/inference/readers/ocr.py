"""OCR by RapidOCR, with the PP-OCR models that its package bundles."""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# A long screenshot is read in strips of about this aspect ratio, because the detector would downscale it.
_STRIP_ASPECT_RATIO = 2
_MIN_SIDE = 12
_MAX_SIDE = 4_000
_MAX_CHARACTERS = 5_000
# A panel's border is a step of this many levels, along this fraction of the panel's side.
_MIN_BORDER_CONTRAST = 12
_MIN_BORDER_FRACTION = 0.85
# The axes of the pixel array.
_Y_AXIS = 0
_X_AXIS = 1


class _TextLine(NamedTuple):
    text: str
    start: tuple[int, int]
    """The top and the left of its box."""
    end: tuple[int, int]


class Reader:
    def __init__(self, confidence: float, detection_side: int) -> None:
        from rapidocr import RapidOCR

        self._engine = RapidOCR(
            params={
                "Global.text_score": confidence,
                "Global.log_level": "critical",
                "Global.use_cls": False,
                "Global.max_side_len": _MAX_SIDE,
                # Detection runs on a downscaled copy, and recognition on the image itself.
                "Det.limit_type": "max",
                "Det.limit_side_len": detection_side,
                "Rec.rec_batch_num": 1,
                "Rec.rec_img_shape": [3, 48, 48],
                "EngineConfig.onnxruntime.intra_op_num_threads": 1,
                "EngineConfig.onnxruntime.inter_op_num_threads": 1,
            }
        )

    def __call__(self, pixels: NDArray[Any]) -> NDArray[np.uint8]:
        columns = np.array_split(pixels, -(-pixels.shape[1] // _MAX_SIDE), axis=1)
        lines = [
            line for column in columns for strip in _split_into_strips(column) for line in self._recognize_lines(strip)
        ]
        return np.frombuffer(("\n".join(lines)[:_MAX_CHARACTERS] + "\n").encode(), np.uint8)

    def _recognize_lines(self, pixels: NDArray[Any]) -> list[str]:
        if min(pixels.shape[:2]) < _MIN_SIDE:
            return []
        result: Any = self._engine(np.ascontiguousarray(pixels[:, :, ::-1]))
        lines = [
            _TextLine(text, (int(min(ys)), int(min(xs))), (int(max(ys)), int(max(xs))))
            for index, text in enumerate(getattr(result, "txts", None) or ())
            for xs, ys in [np.transpose(result.boxes[index])]
            if sum(map(str.isalnum, text)) > 1 or "/" in text
        ]
        return [line.text for line in _order_panels(lines, pixels, (0, 0))]


def _order_panels(lines: list[_TextLine], pixels: NDArray[Any], origin: tuple[int, int]) -> list[_TextLine]:
    """Return `lines` in reading order, by a recursive XY-cut at the panel borders in `pixels`, which is at `origin`."""
    if not lines or max(line.start[_X_AXIS] for line in lines) < min(line.end[_X_AXIS] for line in lines):
        return lines
    for axis in (_Y_AXIS, _X_AXIS):
        rows = pixels.swapaxes(0, axis)
        for gap_start, gap_end in _find_gaps(lines, axis):
            gap = rows[gap_start - origin[axis] : gap_end - origin[axis]].astype(np.int16)
            is_border = (np.abs(gap[2:] - gap[:-2]).max(2) >= _MIN_BORDER_CONTRAST).mean(1) >= _MIN_BORDER_FRACTION
            if is_border.any():
                cut = gap_start + int(is_border.argmax())
                first_lines, second_lines = _partition_lines(lines, axis, cut)
                first_pixels, second_pixels = np.split(pixels, [cut - origin[axis]], axis)
                second_origin = (cut, origin[_X_AXIS]) if axis == _Y_AXIS else (origin[_Y_AXIS], cut)
                first_panels = _order_panels(first_lines, first_pixels, origin)
                return first_panels + _order_panels(second_lines, second_pixels, second_origin)
    line_height = np.median([line.end[_Y_AXIS] - line.start[_Y_AXIS] for line in lines])
    ordered: list[_TextLine] = []
    for gap_start, gap_end in _find_gaps(lines, _Y_AXIS):
        if gap_end - gap_start > line_height:
            band, lines = _partition_lines(lines, _Y_AXIS, gap_start)
            ordered += _order_columns(band)
    return ordered + _order_columns(lines)


def _order_columns(lines: list[_TextLine]) -> list[_TextLine]:
    """Read blocks that are side by side without a border in turn. A chat's alternating messages are not such blocks."""
    for gap_start, _ in _find_gaps(lines, _X_AXIS):
        left, right = _partition_lines(lines, _X_AXIS, gap_start)
        centers = [(line.start[_Y_AXIS] + line.end[_Y_AXIS]) / 2 for line in right]
        if sum(any(line.start[_Y_AXIS] < center < line.end[_Y_AXIS] for center in centers) for line in left) > 1:
            return left + _order_columns(right)
    return lines


def _find_gaps(lines: list[_TextLine], axis: int) -> list[tuple[int, int]]:
    """Return the ranges of `axis` that have lines on both sides, and that no line crosses."""
    spans = sorted((line.start[axis], line.end[axis]) for line in lines)
    covered_ends = itertools.accumulate((end for _, end in spans), max)
    return [(end, start) for end, (start, _) in zip(covered_ends, spans[1:], strict=False) if start > end]


def _partition_lines(lines: list[_TextLine], axis: int, cut: int) -> tuple[list[_TextLine], list[_TextLine]]:
    return [line for line in lines if line.end[axis] <= cut], [line for line in lines if line.end[axis] > cut]


def _split_into_strips(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    """Split at the row of lowest variance near each boundary, to avoid splitting a line of text."""
    height, width = pixels.shape[:2]
    strip_height = max(_STRIP_ASPECT_RATIO * width, 1_000)
    row_deviation = pixels.std(1).sum(1) if height > 1.5 * strip_height else np.zeros(0)
    split_rows = [
        boundary - 50 + int(row_deviation[boundary - 50 : boundary + 50].argmin())
        for boundary in range(strip_height, len(row_deviation) - 100, strip_height)
    ]
    return [pixels[top:bottom] for top, bottom in itertools.pairwise([0, *split_rows, height])]
