"""The decoder's process. A request is its kind in 1 byte, its length in 8, and the item. A response has no kind."""

import io
import resource
import signal
import sys
from contextlib import suppress

import numpy as np

from deadpan.media.audio import extract_audio
from deadpan.media.decoder import AUDIO_REQUEST
from deadpan.media.key_frames import create_thumbnail, extract_key_frames
from deadpan.media.limits import MediaError

_MEMORY_LIMIT_BYTES = 2 * 2**30


def handle_request(content: bytes) -> bytes:
    """Return an npz archive with the item's key frames, or with its error."""
    response = io.BytesIO()
    try:
        frames, is_video = extract_key_frames(content)
        thumbnails = np.stack([create_thumbnail(frame) for frame in frames])
        np.savez(response, *map(np.asarray, frames), thumbnails=thumbnails, is_video=is_video)
    except MediaError as error:
        np.savez(response, error=[error.code, str(error)])
    return response.getvalue()


def handle_audio_request(content: bytes) -> bytes:
    """Return an npz archive with the item's audio segments, or with its error."""
    response = io.BytesIO()
    try:
        audio = extract_audio(content)
        audio_error = [audio.error.code, str(audio.error)] if audio.error else []
        np.savez(
            response, *audio.segments, has_audio=audio.has_audio, has_video=audio.has_video, audio_error=audio_error
        )
    except MediaError as error:
        np.savez(response, error=[error.code, str(error)])
    return response.getvalue()


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_LIMIT_BYTES, _MEMORY_LIMIT_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    requests = sys.stdin.buffer
    responses = sys.stdout.buffer
    responses.write(b"\n")
    responses.flush()
    while kind := requests.read(1):
        content = requests.read(int.from_bytes(requests.read(8)))
        response = handle_audio_request(content) if kind == AUDIO_REQUEST else handle_request(content)
        responses.writelines([len(response).to_bytes(8), response])
        responses.flush()


if __name__ == "__main__":
    main()
