"""Real Kafka, Redis and Triton servers on the local machine, for the demo, the tests and the benchmarks."""
