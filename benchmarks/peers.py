"""The baselines: two roberta-base classifiers, one for irony and one for emotion.

Their heads are untrained, which does not affect their cost.
"""

import warnings

import numpy as np
import torch
import transformers

from deadpan.system import get_cache_directory, get_usable_core_count

MODEL = "FacebookAI/roberta-base"
LABEL_COUNTS = (2, 11)
BATCH_SIZE = 32

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def load_classifier(label_count):
    return transformers.AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=label_count)


def load_stock_baseline():
    torch.set_num_threads(get_usable_core_count())
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    pipelines = [
        transformers.pipeline("text-classification", load_classifier(n), tokenizer=tokenizer) for n in LABEL_COUNTS
    ]
    return lambda texts: list(
        zip(*(run(texts, batch_size=BATCH_SIZE, truncation=True) for run in pipelines), strict=True)
    )


def load_tuned_baseline():
    """ONNX Runtime, int8, length-sorted."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_usable_core_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    sessions = [onnxruntime.InferenceSession(_export_quantised(label_count), options) for label_count in LABEL_COUNTS]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)

    def run(texts):
        rows = sorted(tokenizer(texts, truncation=True)["input_ids"], key=len)
        logits = []
        for start in range(0, len(rows), BATCH_SIZE):
            batch = tokenizer.pad({"input_ids": rows[start : start + BATCH_SIZE]}, return_tensors="np")
            logits += [session.run(None, {name: np.asarray(batch[name]) for name in batch}) for session in sessions]
        return logits

    return run


def _export_quantised(label_count):
    from onnxruntime.quantization import quantize_dynamic

    path = get_cache_directory() / "benchmarks" / f"roberta-{label_count}-int8.onnx"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        names = ["input_ids", "attention_mask"]
        fp32_path = path.with_suffix(".fp32")
        ids = torch.full((2, 8), 5)
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                load_classifier(label_count).eval(),
                (ids, (torch.arange(8) < torch.tensor([[8], [5]])).long()),
                fp32_path,
                input_names=names,
                dynamic_axes={name: {0: "texts", 1: "length"} for name in names},
                dynamo=False,
            )
        quantize_dynamic(fp32_path, path, op_types_to_quantize=["MatMul"])
        fp32_path.unlink()
    return path
