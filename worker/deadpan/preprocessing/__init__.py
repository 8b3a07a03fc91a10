"""Text preprocessing, shared by training and serving."""
