"""Decoding records that are framed for Confluent's Schema Registry."""
