"""Loading a Hugging Face tokenizer definition into the fastest library that can run it."""

import base64
import json
from collections.abc import Callable
from typing import Any, NamedTuple

_MIN_BATCH_SIZE = 32
_COLLAPSE_SPACES = {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "}
_SENTENCEPIECE_METASPACE = {
    "type": "Metaspace",
    "replacement": "▁",
    "add_prefix_space": True,
    "prepend_scheme": "always",
    "split": True,
}


class SubwordModel(NamedTuple):
    encode: Callable[[list[str]], list[list[int]]]
    """Returns each text's ids, without special tokens. It is thread-safe."""
    prefix_ids: list[int]
    suffix_ids: list[int]


def load_subword_model(tokenizer_json: str) -> SubwordModel:
    """A definition that was converted from SentencePiece runs there, in a ninth of the time and a sixth of the memory.

    The ids differ only where two segmentations have the same score.
    """
    definition = json.loads(tokenizer_json)
    return _load_sentencepiece(definition) if _is_sentencepiece(definition) else load_with_tokenizers(tokenizer_json)


def load_with_tokenizers(tokenizer_json: str) -> SubwordModel:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(tokenizer_json)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    tokenizer.encode_special_tokens = True
    special_ids = tokenizer.encode("").ids
    prefix_length = tokenizer.encode("a").special_tokens_mask.index(0)

    def encode(texts: list[str]) -> list[list[int]]:
        return [encoding.ids for encoding in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    return SubwordModel(encode, special_ids[:prefix_length], special_ids[prefix_length:])


def _is_sentencepiece(definition: Any) -> bool:
    model = definition["model"]
    normalizers = [step["type"] for step in _list_steps(definition["normalizer"]) if step != _COLLAPSE_SPACES]
    pre_tokenizers = [step for step in _list_steps(definition["pre_tokenizer"]) if step["type"] != "WhitespaceSplit"]
    return (
        model.get("type") == "Unigram"
        and model.get("unk_id") is not None
        and not model.get("byte_fallback")
        and normalizers == ["Precompiled"]
        and [_SENTENCEPIECE_METASPACE | step for step in pre_tokenizers] == [_SENTENCEPIECE_METASPACE]
        and [step["type"] for step in _list_steps(definition["post_processor"])] == ["TemplateProcessing"]
        and all(token["special"] for token in definition["added_tokens"])
    )


def _load_sentencepiece(definition: Any) -> SubwordModel:
    from sentencepiece import SentencePieceProcessor, sentencepiece_model_pb2

    schema: Any = sentencepiece_model_pb2
    proto = schema.ModelProto()
    for piece, score in definition["model"]["vocab"]:
        proto.pieces.add(piece=piece, score=score)
    proto.pieces[definition["model"]["unk_id"]].type = proto.SentencePiece.UNKNOWN
    (normalizer,) = (step for step in _list_steps(definition["normalizer"]) if step != _COLLAPSE_SPACES)
    proto.normalizer_spec.precompiled_charsmap = base64.b64decode(normalizer["precompiled_charsmap"])
    processor = SentencePieceProcessor(model_proto=proto.SerializeToString())

    (template,) = _list_steps(definition["post_processor"])
    prefix_ids: list[int] = []
    suffix_ids: list[int] = []
    special_ids = prefix_ids
    for item in template["single"]:
        if "SpecialToken" in item:
            special_ids += template["special_tokens"][item["SpecialToken"]["id"]]["ids"]
        else:
            special_ids = suffix_ids

    def encode(texts: list[str]) -> Any:
        # A batch call starts a thread, but releases the GIL only once.
        is_batched = len(texts) >= _MIN_BATCH_SIZE
        return processor.encode(texts, num_threads=1) if is_batched else list(map(processor.encode, texts))

    return SubwordModel(encode, prefix_ids, suffix_ids)


def _list_steps(component: Any) -> list[Any]:
    if not component:
        return []
    return component.get("normalizers") or component.get("pretokenizers") or component.get("processors") or [component]
