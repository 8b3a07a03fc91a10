"""Fetching and decoding images and video."""
