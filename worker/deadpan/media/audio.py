"""Decoding an item's audio track into segments for speech recognition. It runs in the decoder's subprocess."""

import io
import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from deadpan.media.limits import MAX_AUDIO_SECONDS, MediaError

if TYPE_CHECKING:
    from av.container import InputContainer

Samples = NDArray[np.int16]

SAMPLE_RATE = 16_000
MAX_SEGMENT_SECONDS = 30
"""Whisper's input length."""

# A playlist inside uploaded bytes could otherwise name other files.
_CONTAINER_OPTIONS = {"format_whitelist": "mov,matroska,webm,mp3,aac,wav,flac,ogg", "protocol_whitelist": "none"}
# A segment ends at the quietest block within this distance of an even split.
_BOUNDARY_SEARCH_SAMPLES = 2 * SAMPLE_RATE
_BLOCK_SAMPLES = SAMPLE_RATE // 10
# About -60 dBFS.
_SILENCE_AMPLITUDE = 32


class DecodedAudio(NamedTuple):
    segments: list[Samples]
    """Mono at SAMPLE_RATE, in order, without the silent ones."""
    has_audio: bool
    has_video: bool
    error: MediaError | None = None
    """Why the rest of the track was not decoded."""


def extract_audio(content: bytes) -> DecodedAudio:
    """Return the first MAX_AUDIO_SECONDS of the main audio track. Raises MediaError if the container can't be read."""
    import av

    try:
        with av.open(io.BytesIO(content), "r", container_options=_CONTAINER_OPTIONS) as file:
            # The cover of an audio file is a video stream of one frame.
            has_video = any(av.stream.Disposition.attached_pic not in video.disposition for video in file.streams.video)
            if not file.streams.audio:
                return DecodedAudio([], has_audio=False, has_video=has_video)
            samples, error = _decode_samples(file)
    except Exception as cause:
        raise MediaError("undecodable", f"the file is damaged or cut short ({type(cause).__name__})") from None
    segments = [segment for segment in split_segments(samples) if not _is_silent(segment)]
    return DecodedAudio(segments, has_audio=True, has_video=has_video, error=error)


def split_segments(samples: Samples) -> list[Samples]:
    """Split into segments of similar length and at most MAX_SEGMENT_SECONDS, at pauses, so that no word is cut."""
    max_length = MAX_SEGMENT_SECONDS * SAMPLE_RATE
    if len(samples) <= max_length:
        return [samples]
    segment_count = math.ceil(len(samples) / (max_length - 2 * _BOUNDARY_SEARCH_SAMPLES))
    boundaries = []
    for index in range(1, segment_count):
        start = index * len(samples) // segment_count - _BOUNDARY_SEARCH_SAMPLES
        blocks = samples[start : start + 2 * _BOUNDARY_SEARCH_SAMPLES].reshape(-1, _BLOCK_SAMPLES)
        boundaries.append(start + int(blocks.std(1).argmin()) * _BLOCK_SAMPLES + _BLOCK_SAMPLES // 2)
    return np.split(samples, boundaries)


def _decode_samples(file: InputContainer) -> tuple[Samples, MediaError | None]:
    """Stop at the duration limit or at the first damaged packet, and keep the samples before it."""
    import av

    best = file.streams.best("audio")
    stream = best if isinstance(best, av.AudioStream) else file.streams.audio[0]
    max_length = MAX_AUDIO_SECONDS * SAMPLE_RATE
    resampler = av.AudioResampler("s16", "mono", SAMPLE_RATE)
    chunks = [np.zeros(0, np.int16)]
    length = 0
    error = None
    try:
        for frame in file.decode(stream):
            for resampled in resampler.resample(frame):
                chunks.append(resampled.to_ndarray()[0].astype(np.int16))
                length += resampled.samples
            # An encoder pads a track by a fraction of a second, which is not worth reporting.
            if length > max_length + _BLOCK_SAMPLES:
                error = MediaError("truncated", f"only the first {MAX_AUDIO_SECONDS} s of audio were read")
                break
    except (av.FFmpegError, ValueError) as cause:
        error = MediaError("undecodable", f"the audio is damaged or cut short ({type(cause).__name__})")
    return np.concatenate(chunks)[:max_length], error


def _is_silent(segment: Samples) -> bool:
    return len(segment) < _BLOCK_SAMPLES or int(segment.max()) - int(segment.min()) < 2 * _SILENCE_AMPLITUDE
