"""Exception types. No message contains a post's content.

A message names a setting as a keyword argument in backticks, such as `threshold=`. The CLI renders it as a flag.
"""

import re

_SETTING_REFERENCE = re.compile(r"`([a-z_]+)=`")


class DeadpanError(Exception):
    """An error that the user can fix. The CLI prints its message as one line."""


class MissingDependencyError(DeadpanError):
    """An optional package is not installed."""


class RejectedError(DeadpanError):
    """A record is not a valid post. `code` is the error code of its dead letter."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class OutageError(DeadpanError):
    """A server is down, hung or overloaded. The same call can be retried, and no record is rejected."""


class InferenceTimeoutError(OutageError):
    """An inference call exceeded its timeout. Either the server or one of the inputs may be the cause."""


class InferenceError(DeadpanError):
    """The model ran and failed, possibly because of one of its inputs."""

    code = "inference_failed"


class DecoderCrashError(InferenceError):
    """The media decoder's process died while decoding an item."""

    code = "decoder_crashed"


def format_flag(setting: str) -> str:
    """Return the command-line flag of a setting: `--dead-letters` for `dead_letters`."""
    return "--" + setting.replace("_", "-")


def format_cli_message(error: Exception) -> str:
    """Return the error's message with each setting reference rendered as a flag."""
    return _SETTING_REFERENCE.sub(lambda match: format_flag(match[1]), str(error))
