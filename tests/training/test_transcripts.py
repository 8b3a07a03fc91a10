import pytest
from tests.support.audio import create_silence, encode_audio, load_speech
from tests.support.media import draw_scene
from tests.support.tiny import write_lines

from deadpan.inference.readers import speech
from deadpan_training.data.loading import load_corpus
from deadpan_training.trainers.transcripts import PostTranscriber


def test_speech_is_appended_to_the_text_and_cached(tmp_path, monkeypatch):
    (tmp_path / "clip.mp4").write_bytes(encode_audio(load_speech("sarcastic"), "mp4", "aac", draw_scene(1)))
    (tmp_path / "silence.wav").write_bytes(encode_audio(create_silence(1)))
    posts = [
        {"id": 1, "media": [{"path": "clip.mp4"}], "labels": {"sarcastic": True}},
        {
            "id": 2,
            "text": "listen",
            "media": [{"path": "silence.wav"}, {"path": "clip.mp4"}],
            "labels": {"sarcastic": True},
        },
    ]
    for split in ("train", "dev"):
        write_lines(tmp_path / f"{split}.jsonl", posts)
    corpus = load_corpus([tmp_path], {}, add_speech=PostTranscriber(tmp_path / "checkpoints").add_speech)
    bare, captioned = corpus.train
    assert "boiler broke" in bare.text and captioned.text == f"listen {bare.text}"
    assert bare.image_path == captioned.image_path == str(tmp_path / "clip.mp4")
    monkeypatch.setattr(speech.Reader, "__call__", lambda *_: pytest.fail("a cached file was transcribed"))
    assert load_corpus([tmp_path], {}, add_speech=PostTranscriber(tmp_path / "checkpoints").add_speech) == corpus
