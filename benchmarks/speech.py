"""Speech: the word error rate, the ROC-AUC of clips against that of their reference transcripts, and the cost.

Each post of the files has one clip as `media[0].path`, and its reference transcript as `meta.transcript`.
`--only transcripts` or `--only verdicts` runs one half.
"""

import time

import numpy as np
from sklearn.metrics import roc_auc_score
from tests.support.audio import create_music, create_noise
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from benchmarks.common import parse_arguments, print_result
from deadpan import Scorer
from deadpan.files.reader import read_labelled_posts
from deadpan.inference.readers import build_pretrained_settings, speech
from deadpan.media.audio import SAMPLE_RATE, extract_audio
from deadpan.settings import BuildSettings
from deadpan.stack.launcher import Stack
from deadpan.stack.redis import Redis


def compute_edit_distance(reference, hypothesis):
    row = list(range(len(hypothesis) + 1))
    for index, expected in enumerate(reference, 1):
        previous, row = row, [index]
        for column, actual in enumerate(hypothesis):
            row.append(min(previous[column + 1] + 1, row[column] + 1, previous[column] + (expected != actual)))
    return row[-1]


def compute_word_error_rate(references, transcripts):
    normalize = EnglishTextNormalizer({})
    pairs = [[normalize(text).split() for text in pair] for pair in zip(references, transcripts, strict=True)]
    return sum(compute_edit_distance(*pair) for pair in pairs) / sum(len(reference) for reference, _ in pairs)


def transcribe(reader, segments):
    return " ".join(reader(segment).tobytes().decode().strip() for segment in segments).strip()


def print_transcription_results(reader, paths, references):
    clips = [extract_audio(path.read_bytes()).segments for path in paths]
    reader(clips[0][0])
    started = time.process_time()
    transcripts = [transcribe(reader, segments) for segments in clips]
    cpu_seconds = time.process_time() - started
    audio_seconds = sum(len(segment) for segments in clips for segment in segments) / SAMPLE_RATE
    print_result(f"Word error rate, {len(clips)} clips", f"{compute_word_error_rate(references, transcripts):.1%}")
    print_result("Clips without a transcript", transcripts.count(""))
    print_result(f"CPU time per clip of {audio_seconds / len(clips):.1f} s", f"{cpu_seconds / len(clips):.2f} s")


def print_hallucination_count(reader, clip_count):
    seeds = range(100, 100 + clip_count)
    sounds = (create_music(2 + seed % 20, seed) + create_noise(2 + seed % 20, seed % 4 * 300) for seed in seeds)
    count = sum(bool(transcribe(reader, [samples])) for samples in sounds)
    print_result(f"Clips with words, of {clip_count} of synthetic music and noise", count)


def predict_probabilities(posts, **settings):
    with Scorer(allow_media_paths=True, **settings) as scorer:
        return np.array([(verdict["sarcasm"] or {}).get("probability", 0) for verdict in scorer.score_many(posts)])


def print_auc_results(paths, references, y_true, **settings):
    """The 95% interval is of the difference from the reference transcripts, by a paired bootstrap."""
    clips = [{"media": [{"path": str(path)}]} for path in paths]
    samples = np.random.default_rng(0).integers(len(y_true), size=(500, len(y_true)))
    with Stack() as stack:
        # With a shared cache, each frame is encoded once.
        stack.launch(redis := Redis(stack.directory))
        settings["redis"] = redis.url
        baseline = predict_probabilities(references, **settings)
        print_result("ROC-AUC, reference transcript", f"{roc_auc_score(y_true, baseline):.3f}")
        for name, speech_mode in (("clip", "on"), ("clip without its sound", "off")):
            scores = predict_probabilities(clips, speech=speech_mode, **settings)
            differences = [
                roc_auc_score(y_true[rows], scores[rows]) - roc_auc_score(y_true[rows], baseline[rows])
                for rows in samples
            ]
            low, high = np.percentile(differences, [2.5, 97.5])
            print_result(f"ROC-AUC, {name}", f"{roc_auc_score(y_true, scores):.3f} ({low:+.3f} to {high:+.3f})")


def main():
    options = parse_arguments(__doc__, model="default", speech_model=BuildSettings().speech_model, music=30, only="")
    rows = [(file, post, labels) for file in options.files for post, labels in read_labelled_posts(file)]
    paths = [file.parent / post.media[0].path for file, post, _ in rows]
    references = [post.meta["transcript"] for _, post, _ in rows]
    if options.only != "verdicts":
        reader = speech.Reader(**build_pretrained_settings(options.speech_model, on_gpu=False))
        print_transcription_results(reader, paths, references)
        print_hallucination_count(reader, options.music)
    if options.only != "transcripts":
        y_true = np.array([labels.sarcastic for _, _, labels in rows])
        print_auc_results(paths, references, y_true, model=options.model, speech_model=options.speech_model)


if __name__ == "__main__":
    main()
