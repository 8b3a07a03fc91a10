"""Logs, Prometheus metrics and console output."""
