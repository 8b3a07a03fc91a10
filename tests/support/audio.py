"""Audio that the tests synthesise, and containers for it."""

import io
from pathlib import Path

import av
import numpy as np

from deadpan.media.audio import SAMPLE_RATE, extract_audio

SPOKEN_TEXTS = {
    "sarcastic": "Oh wonderful, the boiler broke again. I just love cold showers.",
    "sincere": "Thank you so much for helping me move. I really appreciate it.",
}


def load_speech(name):
    """Return the samples of one of SPOKEN_TEXTS, synthesised by Piper's en_US-ljspeech-medium voice."""
    (samples,) = extract_audio((Path(__file__).parents[1] / "cases" / f"speech-{name}.ogg").read_bytes()).segments
    return samples


def create_music(seconds, seed):
    """Return plucked chords with harmonics, over a drum beat."""
    rng = np.random.default_rng(seed)
    time = np.arange(int(rng.uniform(0.2, 0.5) * SAMPLE_RATE)) / SAMPLE_RATE
    harmonic_count = rng.integers(2, 9)
    notes = []
    for semitone in rng.choice([0, 2, 4, 7, 9, 12], int(seconds / time[-1]) + 2):
        frequencies = np.outer(220 * 2 ** ((semitone + np.array([-12, 0, 7])) / 12), np.arange(1, harmonic_count + 1))
        chord = sum(np.sin(2 * np.pi * frequency * time) * 110 / frequency for frequency in frequencies.ravel())
        notes.append(chord * np.exp(-5 * time) + rng.standard_normal(len(time)) * np.exp(-60 * time))
    samples = np.concatenate(notes)[: int(seconds * SAMPLE_RATE)]
    return (12_000 * samples / np.abs(samples).max()).astype(np.int16)


def create_noise(seconds, amplitude, seed=0):
    return (amplitude * np.random.default_rng(seed).standard_normal(int(seconds * SAMPLE_RATE))).astype(np.int16)


def create_tone(seconds, frequency=440):
    return (8_000 * np.sin(2 * np.pi * frequency * np.arange(int(seconds * SAMPLE_RATE)) / SAMPLE_RATE)).astype(
        np.int16
    )


def create_silence(seconds):
    return np.zeros(int(seconds * SAMPLE_RATE), np.int16)


def encode_audio(samples, format="wav", codec="pcm_s16le", image=None, is_cover=False):
    """Return a file with `samples` in 48 kHz stereo. `image` adds a video track, or with `is_cover` an album cover."""
    file = io.BytesIO()
    with av.open(file, "w", format) as container:
        audio = container.add_stream(codec, 48_000)
        if image:
            video = container.add_stream("png" if is_cover else "libvpx" if format == "webm" else "mpeg4", 12)
            video.codec_context.width, video.codec_context.height = image.size
            if is_cover:
                video.codec_context.pix_fmt = "rgb24"
                video.disposition = av.stream.Disposition.attached_pic
            for _ in range(1 if is_cover else 12):
                container.mux(video.encode(av.VideoFrame.from_image(image)))
            container.mux(video.encode())
        frame = av.AudioFrame.from_ndarray(samples[None], "s16", "mono")
        frame.sample_rate = SAMPLE_RATE
        frame.pts = 0
        container.mux(audio.encode(frame))
        container.mux(audio.encode())
    return file.getvalue()
