"""The data contracts: posts, verdicts, dead letters and the model manifest."""
