"""Speech recognition by Whisper (Radford et al., 2022), with greedy decoding and a shortened input window."""

import math
import re
import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_SAMPLE_RATE = 16_000
# Whisper is trained on windows of 30 s. One of half that length is as accurate, and a shorter one is not.
_MIN_WINDOW_SECONDS = 15
_MAX_WINDOW_SECONDS = 30
_MIN_PADDING_SECONDS = 3
# Twice the rate of fast English. Other scripts take several tokens a character.
_MAX_TOKENS_PER_SECOND = 14
_MIN_LOOP_REPEATS = 4
_MIN_LOOP_TOKENS = 16
# Of the mean token log-probability minus the no-speech probability. Words below it are hallucinated.
_MIN_CONFIDENCE = -1.3
# Speech can end in a repetition loop too, but a loop is the usual hallucination for music.
_MAX_LOOP_NO_SPEECH_PROBABILITY = 0.2
# Sound annotations, lyrics and speaker marks. If their tokens were suppressed, the model would emit words instead.
_ANNOTATION = re.compile(r"\[[^\]]*\]?|\([^)]*\)?|\*[^*]*\*?|[♪♫][^♪♫]*[♪♫]?|>>|(?<!\S)-|\ufffd")


class Hypothesis(NamedTuple):
    text: str
    mean_log_probability: float
    no_speech_probability: float
    is_complete: bool
    """False if decoding stopped at a repetition loop or at the token limit."""


class Reader:
    def __init__(self, model: str, revision: str | None, on_gpu: bool, gpu_index: int = 0) -> None:
        """The model is downloaded and loaded on the first call, because many deployments receive no audio."""
        self._name = model
        self._revision = revision or "main"
        self._device = f"cuda:{gpu_index}" if on_gpu else "cpu"
        self._load_lock = threading.Lock()
        self._processor: Any = None
        self._model: Any = None

    def __call__(self, samples: NDArray[Any]) -> NDArray[np.uint8]:
        """Return the transcript of at most 30 s of mono int16 samples at 16 kHz. It is empty without speech."""
        import torch

        with self._load_lock:
            if self._model is None:
                self._load()
        seconds = len(samples) / _SAMPLE_RATE
        with torch.inference_mode():
            hypothesis = self._decode(self._encode(samples), round((seconds + 1) * _MAX_TOKENS_PER_SECOND))
        return np.frombuffer(f"{select_words(hypothesis)}\n".encode(), np.uint8)

    def _load(self) -> None:
        import torch
        from transformers import WhisperForConditionalGeneration, WhisperProcessor
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        self._processor = WhisperProcessor.from_pretrained(self._name, revision=self._revision)
        model: Any = WhisperForConditionalGeneration.from_pretrained(
            self._name, revision=self._revision, dtype=torch.float32, use_safetensors=True
        )
        self._model = model.to(self._device, torch.float32 if self._device == "cpu" else torch.float16).eval()

    def _encode(self, samples: NDArray[Any]) -> Any:
        """Run the encoder's layers, because its own `forward` accepts only the full window."""
        from torch.nn.functional import gelu

        seconds = math.ceil(len(samples) / _SAMPLE_RATE) + _MIN_PADDING_SECONDS
        window_length = min(max(seconds, _MIN_WINDOW_SECONDS), _MAX_WINDOW_SECONDS) * _SAMPLE_RATE
        features = self._processor.feature_extractor(
            samples / np.float32(2**15), sampling_rate=_SAMPLE_RATE, max_length=window_length, return_tensors="pt"
        ).input_features.to(self._device, self._model.dtype)
        encoder = self._model.get_encoder()
        hidden = gelu(encoder.conv2(gelu(encoder.conv1(features)))).transpose(1, 2)
        hidden = hidden + encoder.embed_positions.weight[: hidden.shape[1]]
        for layer in encoder.layers:
            hidden = layer(hidden, None)
        return encoder.layer_norm(hidden)

    def _decode(self, encoded: Any, max_token_count: int) -> Hypothesis:
        import torch

        config = self._model.generation_config
        key_value_cache = None

        def predict_logits(token_ids: list[int]) -> Any:
            nonlocal key_value_cache
            output = self._model(
                encoder_outputs=(encoded,),
                decoder_input_ids=torch.tensor([token_ids], device=self._device),
                past_key_values=key_value_cache,
                use_cache=True,
            )
            key_value_cache = output.past_key_values
            return output.logits[0, -1].float()

        # The first token is a language, or the no-speech token, whose id precedes that of no-timestamps.
        probabilities = predict_logits([config.decoder_start_token_id]).softmax(0)
        no_speech_probability = probabilities[config.no_timestamps_token_id - 1].item()
        language_ids = list(config.lang_to_id.values())
        language_id = language_ids[probabilities[language_ids].argmax()]
        pending_ids = [language_id, config.task_to_id["transcribe"], config.no_timestamps_token_id]
        token_ids: list[int] = []
        log_probabilities = []
        while len(token_ids) < max_token_count:
            # The ids after the end token are control tokens.
            log_probability, token_id = predict_logits(pending_ids)[: config.eos_token_id + 1].log_softmax(0).max(0)
            log_probabilities.append(log_probability.item())
            pending_ids = [token_id.item()]
            if pending_ids == [config.eos_token_id]:
                break
            token_ids += pending_ids
            if repeated_count := count_repeated_tokens(token_ids):
                # Repeats are predicted with near certainty, and would inflate the mean.
                del token_ids[-repeated_count:], log_probabilities[-repeated_count:]
                break
        return Hypothesis(
            text=self._processor.tokenizer.decode(token_ids),
            mean_log_probability=float(np.mean(log_probabilities)),
            no_speech_probability=no_speech_probability,
            is_complete=pending_ids == [config.eos_token_id],
        )


def count_repeated_tokens(token_ids: list[int]) -> int:
    """If `token_ids` ends in a repetition loop, return the number of tokens after its first period, and otherwise 0."""
    for period in range(1, len(token_ids) // _MIN_LOOP_REPEATS + 1):
        repeats = max(_MIN_LOOP_REPEATS, math.ceil(_MIN_LOOP_TOKENS / period))
        if token_ids[-period * repeats :] == token_ids[-period:] * repeats:
            return period * (repeats - 1)
    return 0


def select_words(hypothesis: Hypothesis) -> str:
    """Return the spoken words without annotations, or an empty string if they are probably hallucinated."""
    if hypothesis.mean_log_probability - hypothesis.no_speech_probability < _MIN_CONFIDENCE:
        return ""
    if not hypothesis.is_complete and hypothesis.no_speech_probability > _MAX_LOOP_NO_SPEECH_PROBABILITY:
        return ""
    words = " ".join(_ANNOTATION.sub(" ", hypothesis.text).split())
    return words if any(map(str.isalpha, words)) else ""
