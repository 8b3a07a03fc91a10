"""The Triton version numbers of exported graphs."""

from deadpan_training.artifacts.digest import compute_digest

EXPORT_FORMAT_VERSION = 2
"""Increment this when a graph's outputs change for the same recipe, weights and precision.

Graph versions key the export cache and the embedding cache, which would otherwise serve outputs of the old code.
tests/training/test_golden_outputs.py fails when outputs change without an increment.
"""


def compute_graph_version(*inputs: object) -> int:
    """Return a positive version number that is determined by `inputs` and EXPORT_FORMAT_VERSION."""
    return int(compute_digest(EXPORT_FORMAT_VERSION, *inputs)[:12], 16) + 1
