"""Cache backends for embeddings and media features: Redis, or memory."""
