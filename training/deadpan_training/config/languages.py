"""The classes of the auxiliary language identification task. A member predicts the first `language_class_count`."""

LANGUAGES = ("en", "hi-Latn", "id", "es", "pt", "ar", "zh", "other")
MIN_LANGUAGE_COUNT = 3
