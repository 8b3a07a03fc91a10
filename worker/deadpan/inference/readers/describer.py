"""A one-sentence description of an image, from a vision-language model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_PROMPT = "State in one short, factual sentence what is visible in this picture. Do not interpret it."
_MAX_NEW_TOKENS = 32


class Reader:
    def __init__(self, model: str, revision: str | None, on_gpu: bool, gpu_index: int = 0) -> None:
        """The model loads on the first call, because most deployments never describe an image."""
        self._name = model
        self._revision = revision
        self._device = f"cuda:{gpu_index}" if on_gpu else "cpu"
        self._loaded: tuple[Any, Any] | None = None

    def __call__(self, pixels: NDArray[Any]) -> NDArray[np.uint8]:
        import torch
        from PIL import Image

        self._loaded = self._loaded or self._load()
        processor, model = self._loaded
        chat = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": _PROMPT}]}]
        prompt = processor.apply_chat_template(chat, add_generation_prompt=True)
        image = Image.fromarray(pixels).resize((512, 512), Image.Resampling.BICUBIC)
        inputs = processor(text=prompt, images=[image], return_tensors="pt").to(self._device, model.dtype)
        with torch.inference_mode():
            tokens = model.generate(**inputs, max_new_tokens=_MAX_NEW_TOKENS, do_sample=False)
        text = processor.decode(tokens[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        sentence, period, _ = " ".join(text.split()).partition(". ")
        return np.frombuffer(f"{sentence}{period.strip()}\n".encode(), np.uint8)

    def _load(self) -> tuple[Any, Any]:
        import torch
        from transformers import AutoModelForImageTextToText, AutoProcessor
        from transformers.utils import logging

        logging.set_verbosity_error()
        logging.disable_progress_bar()
        processor = AutoProcessor.from_pretrained(self._name, revision=self._revision, do_image_splitting=False)
        use_bfloat16 = self._device != "cpu" or torch.cpu._is_avx512_bf16_supported()
        model: Any = AutoModelForImageTextToText.from_pretrained(
            self._name,
            revision=self._revision,
            dtype=torch.bfloat16 if use_bfloat16 else torch.float32,
            use_safetensors=True,
        )
        return processor, model.to(self._device).eval()
