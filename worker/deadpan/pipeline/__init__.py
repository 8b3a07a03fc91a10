"""The scoring pipeline: a batch of posts in, a batch of verdicts out. It knows nothing of Kafka, files or HTTP."""
