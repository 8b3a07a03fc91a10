"""Metrics of verdicts against labels, and against another model's verdicts, in bounded memory."""
