"""Access tokens for SASL/OAUTHBEARER, from a file or from the OAuth 2.0 client credentials grant (RFC 6749)."""

import asyncio
import base64
import functools
import json
import threading
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

from aiokafka.abc import AbstractTokenProvider
from aiokafka.errors import KafkaConnectionError

from deadpan.errors import DeadpanError
from deadpan.observability.log import log
from deadpan.settings import KafkaSettings
from deadpan.settings.secrets import read_secret, require_encryption

_REQUEST_TIMEOUT_SECONDS = 10.0
_DEFAULT_LIFETIME_SECONDS = 60.0
_REFRESH_FRACTION = 0.8


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    """aiokafka calls it for each new connection. `get_token` may block, and raises DeadpanError."""

    def __init__(self, get_token: Callable[[], str], extensions: dict[str, str]) -> None:
        self._get_token = get_token
        self._extensions = extensions

    async def token(self) -> str:
        try:
            return await asyncio.to_thread(self._get_token)
        except DeadpanError as error:
            log.warning("No access token for Kafka", cause=str(error))
            # aiokafka retries this error, so an outage of the token source is waited out.
            raise KafkaConnectionError("no access token") from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


class ClientCredentials:
    """Caches a token for 80% of its lifetime. It is shared by clients in several threads."""

    def __init__(self, url: str, client_id: str, scope: str | None) -> None:
        self._url = url
        self._client_id = client_id
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._lock = threading.Lock()
        self._token = ""
        self._refresh_time = 0.0

    def get_token(self) -> str:
        with self._lock:
            if not self._token or time.monotonic() >= self._refresh_time:
                request_time = time.monotonic()
                self._token, lifetime_seconds = self._request_token()
                self._refresh_time = request_time + _REFRESH_FRACTION * lifetime_seconds
            return self._token

    def _request_token(self) -> tuple[str, float]:
        secret = read_secret("kafka_oauth_client_secret")
        if not secret:
            raise DeadpanError("--kafka-oauth-url needs DEADPAN_KAFKA_OAUTH_CLIENT_SECRET, or its _FILE variant")
        credentials = f"{urllib.parse.quote_plus(self._client_id)}:{urllib.parse.quote_plus(secret)}"
        request = urllib.request.Request(self._url, urllib.parse.urlencode(self._form).encode())
        # A redirect must not receive the secret.
        request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(credentials.encode()).decode()}")
        try:
            with urllib.request.urlopen(request, timeout=_REQUEST_TIMEOUT_SECONDS) as response:
                fields = json.load(response)
            return str(fields["access_token"]), float(fields.get("expires_in", _DEFAULT_LIFETIME_SECONDS))
        except (OSError, HTTPException, ValueError, KeyError, TypeError) as error:
            cause = f"HTTP status {error.code}" if isinstance(error, urllib.error.HTTPError) else type(error).__name__
            raise DeadpanError(f"--kafka-oauth-url: the token request failed ({cause})") from None


def create_token_provider(settings: KafkaSettings, allow_cleartext: bool) -> TokenProvider:
    """Return a provider that has obtained one token. Raises DeadpanError, naming the flag, if it cannot."""
    token_file = settings.kafka_oauth_token_file
    url = settings.kafka_oauth_url
    if token_file and not url:
        get_token: Callable[[], str] = functools.partial(_read_token_file, token_file)
    elif url and settings.kafka_oauth_client_id and not token_file:
        if not url.startswith(("https://", "http://")):
            raise DeadpanError("--kafka-oauth-url must be an https:// URL")
        require_encryption("the token endpoint", url.startswith("https://"), allow_cleartext, "use an https:// URL")
        get_token = ClientCredentials(url, settings.kafka_oauth_client_id, settings.kafka_oauth_scope).get_token
    else:
        raise DeadpanError(
            "OAUTHBEARER needs either --kafka-oauth-token-file, or --kafka-oauth-url with --kafka-oauth-client-id"
        )
    pairs = [pair.strip().partition("=") for pair in settings.kafka_oauth_extensions.split(",") if pair.strip()]
    if not all(name.isalpha() and value for name, _, value in pairs):
        raise DeadpanError("--kafka-oauth-extensions must be comma-separated NAME=VALUE pairs")
    get_token()
    return TokenProvider(get_token, {name: value for name, _, value in pairs})


def _read_token_file(path: Path) -> str:
    try:
        token = path.read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise DeadpanError(f"--kafka-oauth-token-file: cannot read {path} ({type(error).__name__})") from None
    if not token:
        raise DeadpanError(f"--kafka-oauth-token-file: {path} is empty")
    return token
