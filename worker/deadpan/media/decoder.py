"""Decoding in subprocesses, so that a hang or a crash fails one item and not the worker."""

import asyncio
import io
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from deadpan.errors import DecoderCrashError, OutageError
from deadpan.media.audio import DecodedAudio
from deadpan.media.limits import MediaError
from deadpan.schemas.arrays import Array
from deadpan.system import get_usable_core_count

COMMAND = (sys.executable, "-P", "-m", "deadpan.media.decoder_process")
FRAMES_REQUEST = b"f"
AUDIO_REQUEST = b"a"
_MAX_PROCESSES = 4


class DecodedMedia(NamedTuple):
    frames: list[Array]
    thumbnails: Array
    is_video: bool


class DecoderPool:
    """A pool of decoder processes, started on demand. One that times out or fails is killed."""

    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._idle_processes: list[Process] = []
        self._slots = asyncio.Semaphore(min(get_usable_core_count(), _MAX_PROCESSES))

    async def decode(self, content: bytes) -> DecodedMedia:
        """Return the item's key frames. Raises MediaError or DecoderCrashError."""
        arrays = await self._request(FRAMES_REQUEST, content)
        thumbnails = arrays["thumbnails"]
        frames = [arrays[f"arr_{index}"] for index in range(len(thumbnails))]
        return DecodedMedia(frames, thumbnails, bool(arrays["is_video"]))

    async def decode_audio(self, content: bytes) -> DecodedAudio:
        """Return the item's audio segments. Raises MediaError or DecoderCrashError."""
        arrays = await self._request(AUDIO_REQUEST, content)
        segments = [arrays[name] for name in arrays if name.startswith("arr_")]
        error = MediaError(*arrays["audio_error"].tolist()) if arrays["audio_error"].size else None
        return DecodedAudio(segments, bool(arrays["has_audio"]), bool(arrays["has_video"]), error)

    async def close(self) -> None:
        while self._idle_processes:
            await _kill_process(self._idle_processes.pop())

    async def _request(self, kind: bytes, content: bytes) -> Mapping[str, Array]:
        async with self._slots:
            process = self._idle_processes.pop() if self._idle_processes else await _start_process()
            try:
                response = await asyncio.wait_for(_send_request(process, kind, content), self._timeout_seconds)
            except BaseException as error:
                await _kill_process(process)
                if isinstance(error, TimeoutError):
                    reason = f"not decoded in {self._timeout_seconds:g} s"
                    raise MediaError("decode_timeout", reason, retryable=True) from None
                if isinstance(error, EOFError | OSError):
                    raise DecoderCrashError("the media decoder died on one of its items") from None
                raise
            self._idle_processes.append(process)
        arrays: Mapping[str, Array] = np.load(io.BytesIO(response), allow_pickle=False)
        if "error" in arrays:
            raise MediaError(*arrays["error"].tolist())
        return arrays


async def _start_process() -> Process:
    # It parses untrusted bytes, so it does not inherit the worker's secrets.
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_", "DYLD_"))}
    process = await asyncio.create_subprocess_exec(
        *COMMAND, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment | {"OPENBLAS_NUM_THREADS": "1"}, limit=2**22
    )
    assert process.stdout
    try:
        if not await process.stdout.read(1):
            raise OutageError("the media decoder can't start. To score text alone, set `media=` to off")
    except BaseException:
        await _kill_process(process)
        raise
    return process


async def _send_request(process: Process, kind: bytes, content: bytes) -> bytes:
    assert process.stdin and process.stdout
    process.stdin.writelines([kind, len(content).to_bytes(8), content])
    await process.stdin.drain()
    return await process.stdout.readexactly(int.from_bytes(await process.stdout.readexactly(8)))


async def _kill_process(process: Process) -> None:
    with suppress(ProcessLookupError):
        process.kill()
    await process.communicate()
