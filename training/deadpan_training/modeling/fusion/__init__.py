"""Text-image fusion heads."""
