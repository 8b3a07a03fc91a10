"""The Kafka worker: the consume, score, produce and commit loop, and its health endpoints."""
