"""Convert py3langid's model to the table that `preprocessing/language_model.py` reads. Run it after an upgrade."""

import math

import numpy as np
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from deadpan.preprocessing.language_model import TABLE_PATH

# In nats above a language's lowest log probability. Smaller weights are replaced by their mean, which compresses well.
_MIN_WEIGHT = 1.5


def list_ngrams(model: LanguageIdentifier) -> dict[int, bytes]:
    """Return each feature's bytes, shortest first, by a breadth-first search of the Aho-Corasick automaton."""
    transitions = np.array(model.tk_nextmove).reshape(-1, 256)
    paths = {0: b""}
    states = [0]
    ngrams: dict[int, bytes] = {}
    for state in states:
        if model.tk_output[state] >= 0:
            ngrams.setdefault(model.tk_output[state], paths[state])
        for byte, successor in enumerate(transitions[model.tk_row[state]].tolist()):
            if successor not in paths:
                paths[successor] = paths[state] + bytes([byte])
                states.append(successor)
    return ngrams


def build_table(model: LanguageIdentifier) -> dict[str, np.ndarray]:
    ngrams = list_ngrams(model)
    starts = np.array([int.from_bytes(ngram.rjust(8, b"\0"), "little") for ngram in ngrams.values()], np.uint64)
    ends = starts + np.array([256 ** (8 - len(ngram)) for ngram in ngrams.values()], np.uint64)
    boundaries = np.union1d(starts, ends)
    order = starts.argsort(kind="stable")
    rows = np.zeros(len(boundaries) + 1, np.int32)
    # Longer n-grams are later, so they overwrite their suffixes.
    for row, start, end in zip(
        order.argsort() + 1, boundaries.searchsorted(starts), boundaries.searchsorted(ends), strict=True
    ):
        rows[start + 1 : end + 1] = row

    log_probabilities = model.nb_ptc[list(ngrams)][order].astype(np.float32)
    is_small = log_probabilities < log_probabilities.min(0) + _MIN_WEIGHT
    floors = log_probabilities.mean(0, where=is_small, dtype=np.float64)
    weights = np.where(is_small, 0, np.round(log_probabilities - floors)).astype(np.uint8)
    assert weights.max() < 16 and len(weights) < 2**17 and not any(0 in ngram for ngram in ngrams.values())
    return {
        "languages": np.array(model.nb_classes),
        "boundary_deltas": np.diff(boundaries, prepend=np.uint64(0)),
        "rows": rows,
        "weights": np.pad(weights, [(1, 0), (0, -weights.shape[1] % 8)]),
        "floors": floors,
        # py3langid weighs a feature that occurs once by log(2).
        "priors": model.nb_pc.astype(np.float64) / math.log(2),
    }


if __name__ == "__main__":
    np.savez_compressed(TABLE_PATH, **build_table(LanguageIdentifier.from_model_file(MODEL_FILE)))
