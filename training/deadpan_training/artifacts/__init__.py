"""The stored model: its config and weights."""
