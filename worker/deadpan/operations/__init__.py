"""Operator tools: replay, redrive, doctor and the load test."""
