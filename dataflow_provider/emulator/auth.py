"""Service-account keys, and the tokens issued for them."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from dataflow_provider.emulator.clock import Clock, format_time
from dataflow_provider.emulator.errors import Json, TokenRefusal, unauthenticated
from dataflow_provider.emulator.settings import Settings


@dataclass
class _Token:
    identity: str
    expires: datetime


class Accounts:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._public_keys: dict[str, bytes] = {}
        self._revoked: set[str] = set()
        self._tokens: dict[str, _Token] = {}

    def new_key(self, project: str, email: str, token_uri: str) -> dict[str, str]:
        key, key_id = rsa.generate_private_key(public_exponent=65537, key_size=2048), secrets.token_hex(20)
        pem = serialization.Encoding.PEM
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        self._public_keys[key_id] = public
        return {
            "type": "service_account",
            "project_id": project,
            "private_key_id": key_id,
            "private_key": private.decode(),
            "client_email": email,
            "client_id": str(secrets.randbits(68)),
            "token_uri": token_uri,
        }

    def revoke(self, key_id: str) -> None:
        self._revoked.add(key_id)

    def expire_tokens(self) -> None:
        for token in self._tokens.values():
            token.expires = self._clock.now

    def signer(self, assertion: str) -> str:
        """The account that signed this request for a token."""
        from google.auth import jwt  # Only now, so that importing the emulator loads no Google library.

        try:
            key_id = jwt.decode_header(assertion).get("kid")  # type: ignore[no-untyped-call]
            key = self._public_keys.get(key_id)
            if key_id in self._revoked or (self._settings.require_token and not key):
                raise TokenRefusal(400, "invalid_grant", "Invalid JWT Signature.")
            return str(jwt.decode(assertion, certs=key, verify=bool(key))["iss"])  # type: ignore[no-untyped-call]
        except (ValueError, KeyError):
            raise TokenRefusal(400, "invalid_grant", "Invalid JWT Signature.") from None

    def oauth_token(self, identity: str) -> Json:
        token, _ = self._issue(identity)
        return {"access_token": token, "expires_in": self._settings.token_lifetime, "token_type": "Bearer"}

    def impersonated_token(self, identity: str) -> Json:
        token, expires = self._issue(identity)
        return {"accessToken": token, "expireTime": format_time(expires.replace(microsecond=0))}

    def identity(self, authorization: str | None) -> str | None:
        token = self._token(authorization)
        return token.identity if token else None

    def admit(self, authorization: str | None) -> None:
        token = self._token(authorization)
        refused = token.expires <= self._clock.now if token else self._settings.require_token
        if refused:
            raise unauthenticated(missing=not authorization)

    def _token(self, authorization: str | None) -> _Token | None:
        return self._tokens.get((authorization or "").removeprefix("Bearer "))

    def _issue(self, identity: str) -> tuple[str, datetime]:
        token = f"ya29.emulator-{secrets.token_urlsafe(24)}"
        expires = self._clock.now + timedelta(seconds=self._settings.token_lifetime)
        self._tokens[token] = _Token(identity, expires)
        return token, expires
