import base64
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tests.support.audio import create_silence, create_tone, encode_audio
from tests.support.media import create_image_bytes, create_inline_media, create_video_bytes, draw_scene

from deadpan.media.audio import MAX_SEGMENT_SECONDS, SAMPLE_RATE, extract_audio, split_segments
from deadpan.media.decoder import DecoderPool
from deadpan.media.formats import is_audio_container, may_have_audio
from deadpan.media.limits import MAX_AUDIO_SECONDS, MediaError
from deadpan.schemas.post import Media

ENCODINGS = [
    ("wav", "pcm_s16le"),
    ("flac", "flac"),
    ("mp3", "libmp3lame"),
    ("adts", "aac"),
    ("ipod", "aac"),
    ("ogg", "libopus"),
    ("webm", "libopus"),
]


@pytest.mark.parametrize(("format", "codec"), ENCODINGS)
def test_each_format_is_resampled_to_mono(format, codec):
    content = encode_audio(create_tone(1), format, codec)
    audio = extract_audio(content)
    (samples,) = audio.segments
    assert is_audio_container(content) and may_have_audio(Media(**create_inline_media(content)))
    assert (audio.has_audio, audio.has_video, audio.error) == (True, False, None)
    assert len(samples) == pytest.approx(SAMPLE_RATE, rel=0.1)
    assert np.abs(np.fft.rfft(samples, SAMPLE_RATE)).argmax() == 440


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "GIF", "AVIF", "HEIF"])
def test_image_is_not_an_audio_container(format):
    content = create_image_bytes(format)
    assert not is_audio_container(content) and not may_have_audio(Media(**create_inline_media(content)))


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"url": "https://example.org/a/clip.MP4?size=a.jpg"}, True),
        ({"url": "https://example.org/photo.jpg?from=clip.mp4"}, False),
        ({"url": "http://[malformed/voice.mp3"}, True),
        ({"data": "data:audio/ogg;base64," + base64.b64encode(b"OggS").decode()}, True),
        ({"url": "data:image/png;base64,AAAA"}, False),
        ({"path": "voice.wav"}, True),
        ({}, False),
    ],
)
def test_audio_is_guessed_from_the_name(fields, expected):
    assert may_have_audio(Media(**fields)) == expected


def test_tracks_are_reported_and_a_cover_is_not_a_video():
    tone = create_tone(1)
    contents = [
        encode_audio(tone, "mp4", "aac", draw_scene(0)),
        encode_audio(tone, "mp3", "libmp3lame", draw_scene(0), is_cover=True),
        create_video_bytes([draw_scene(0)]),
    ]
    tracks = [(audio.has_audio, audio.has_video) for audio in map(extract_audio, contents)]
    assert tracks == [(True, True), (True, False), (False, True)]


@pytest.mark.parametrize(("seconds", "code"), [(MAX_AUDIO_SECONDS, None), (MAX_AUDIO_SECONDS + 1, "truncated")])
def test_audio_past_the_duration_limit_is_reported(seconds, code):
    audio = extract_audio(encode_audio(create_tone(seconds), "flac", "flac"))
    assert sum(map(len, audio.segments)) == pytest.approx(MAX_AUDIO_SECONDS * SAMPLE_RATE, abs=100)
    assert (audio.error and audio.error.code) == code


def test_long_audio_is_split_at_a_pause_and_silent_segments_are_dropped():
    first, second = split_segments(np.concatenate([create_tone(21), create_silence(0.3), create_tone(19)]))
    assert 21 < len(first) / SAMPLE_RATE < 21.3 and not second[:100].any()
    assert len(extract_audio(encode_audio(np.concatenate([create_tone(5), create_silence(35)]))).segments) == 1


@settings(max_examples=25)
@given(st.integers(0, 100 * SAMPLE_RATE))
def test_segments_cover_the_samples_and_fit_the_model(length):
    samples = np.random.default_rng(length).integers(-(2**15), 2**15, length, np.int16)
    segments = split_segments(samples)
    assert np.array_equal(np.concatenate(segments), samples)
    assert max(map(len, segments)) <= MAX_SEGMENT_SECONDS * SAMPLE_RATE


@pytest.mark.parametrize(("format", "codec"), ENCODINGS)
def test_corrupt_file_gives_samples_or_a_media_error(format, codec):
    rng = random.Random(0)
    original = encode_audio(create_tone(0.5), format, codec)
    for _ in range(20):
        content = bytearray(original[: rng.randrange(16, 2 * len(original))])
        for _ in range(5):
            content[rng.randrange(min(len(content), 1_000))] = rng.randrange(256)
        try:
            assert all(segment.dtype == np.int16 for segment in extract_audio(bytes(content)).segments)
        except MediaError as error:
            assert error.code == "undecodable"


async def test_decoder_process_returns_what_extract_audio_does():
    content = encode_audio(create_tone(MAX_AUDIO_SECONDS + 1), "flac", "flac")
    pool = DecoderPool(60)
    try:
        audio = await pool.decode_audio(content)
        with pytest.raises(MediaError, match="damaged"):
            await pool.decode_audio(b"OggS")
    finally:
        await pool.close()
    assert all(np.array_equal(*pair) for pair in zip(audio.segments, extract_audio(content).segments, strict=True))
    assert audio.error.code == "truncated"
