"""Credentials. They come only from the environment, because options are visible in the process list."""

import os
from pathlib import Path
from typing import Literal

from deadpan.errors import DeadpanError
from deadpan.settings.base import format_environment_variable

SecretName = Literal[
    "api_token",
    "kafka_password",
    "kafka_key_password",
    "kafka_oauth_client_secret",
    "redis_password",
    "schema_registry_password",
    "triton_token",
]

SECRET_DESCRIPTIONS: dict[SecretName, str] = {
    "api_token": "The bearer token that `deadpan serve` requires of its clients.",
    "kafka_password": "The password of `--kafka-username`.",
    "kafka_key_password": "The password of an encrypted `--kafka-key`.",
    "kafka_oauth_client_secret": "The secret of `--kafka-oauth-client-id`.",
    "redis_password": "Redis's password. A user name goes in the URL.",
    "schema_registry_password": "The password or API secret of `--schema-registry-username`.",
    "triton_token": "Sent to Triton as a bearer token, and as the `token` of `--grpc-restricted-protocol`.",
}


def read_secret(name: SecretName) -> str | None:
    """Return the content of the file that DEADPAN_<NAME>_FILE names, or else DEADPAN_<NAME>."""
    variable = format_environment_variable(name)
    if path := os.environ.get(f"{variable}_FILE"):
        try:
            return Path(path).read_text("utf-8-sig").rstrip("\r\n")
        except OSError as error:
            raise DeadpanError(f"{variable}_FILE: {error.strerror}") from None
    return os.environ.get(variable) or None


def require_encryption(server: str, is_encrypted: bool, allow_cleartext: bool, remedy: str) -> None:
    """Raise DeadpanError if a credential would be sent to `server` in cleartext without permission."""
    if not is_encrypted and not allow_cleartext:
        raise DeadpanError(
            f"the credential for {server} would be sent unencrypted: {remedy}, or set `allow_cleartext_password=`"
        )
