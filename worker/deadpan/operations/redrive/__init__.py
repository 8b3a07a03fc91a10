"""Rescoring dead letters, and verdicts with a skipped part that may succeed now."""
