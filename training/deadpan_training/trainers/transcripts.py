"""Transcribing the speech of training posts as serving does. Every transcript is cached as a checkpoint."""

import json
from pathlib import Path

import torch

from deadpan.errors import DeadpanError
from deadpan.inference.readers import build_pretrained_settings, speech
from deadpan.media.audio import extract_audio
from deadpan.media.content import read_media_file
from deadpan.media.formats import may_have_audio
from deadpan.media.limits import MediaError
from deadpan.schemas.post import Post
from deadpan.settings import BuildSettings
from deadpan_training.trainers.checkpoints import get_checkpoint_path


class PostTranscriber:
    """Uses the default speech model, which is loaded only when a file has sound and no cached transcript."""

    def __init__(self, checkpoints: Path) -> None:
        self._checkpoints = checkpoints
        self._settings = build_pretrained_settings(BuildSettings().speech_model, torch.cuda.is_available())
        self._reader = speech.Reader(**self._settings)

    def add_speech(self, post: Post, base_directory: Path) -> Post:
        """Return `post` with its files' transcripts after its text, and without its audio-only items."""
        if not any(map(may_have_audio, post.media)):
            return post
        texts = [post.text]
        media = []
        for item in post.media:
            has_audio = item.path and may_have_audio(item)
            transcript, has_video = self._transcribe(base_directory / str(item.path)) if has_audio else ("", True)
            texts.append(transcript)
            if has_video:
                media.append(item)
        return post.model_copy(update={"text": " ".join(filter(None, texts)), "media": media})

    def _transcribe(self, path: Path) -> tuple[str, bool]:
        """Return the file's transcript, and whether it has a video track. Raises DeadpanError."""
        inputs = (self._settings["model"], Path(speech.__file__), path)
        cache_path = get_checkpoint_path(self._checkpoints, "transcript", *inputs).with_suffix(".json")
        if not cache_path.exists():
            try:
                audio = extract_audio(read_media_file(str(path), Path()))
            except MediaError as error:
                raise DeadpanError(f"{path}: {error}") from None
            transcripts = (self._reader(segment).tobytes().decode().strip() for segment in audio.segments)
            content = json.dumps([" ".join(filter(None, transcripts)), audio.has_video])
            self._checkpoints.mkdir(parents=True, exist_ok=True)
            cache_path.write_text(content)
        transcript, has_video = json.loads(cache_path.read_bytes())
        return transcript, has_video
