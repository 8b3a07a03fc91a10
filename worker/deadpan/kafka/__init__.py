"""Kafka: the worker, and reading and writing topics."""
