"""Inference backends for the exported graphs: Triton, or in process."""
