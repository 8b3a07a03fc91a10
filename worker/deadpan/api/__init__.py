"""The HTTP server of `deadpan serve`."""
