"""Access tokens, through google-auth. It blocks and is slow to import, so it is only used in a thread."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from dataflow_provider.core.connection import Settings
from dataflow_provider.core.errors import CredentialsError, UnreachableError

if TYPE_CHECKING:
    from google.auth.credentials import Credentials

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


class TokenSource:
    """One token for any number of callers, with one refresh at a time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._credentials: Credentials | None = None
        self._headers: dict[str, str] = {}
        self._refresh: asyncio.Future[None] | None = None

    async def headers(self) -> dict[str, str]:
        if self._settings.needs_no_credentials:
            return {}
        if not (self._headers and self._credentials and self._credentials.valid):
            if self._refresh is None or self._refresh.done():
                self._refresh = asyncio.ensure_future(asyncio.to_thread(self._fetch))
                # Marks a failure as seen, in case every caller has left by then.
                self._refresh.add_done_callback(lambda done: done.cancelled() or done.exception())
            await asyncio.shield(self._refresh)
        return self._headers

    async def identity(self) -> str:
        """Signs in, and says as whom. Empty where no credentials are needed."""
        if not await self.headers():
            return ""
        return str(getattr(self._credentials, "service_account_email", "") or "a user's login or a federated identity")

    def discard(self, refused: dict[str, str]) -> None:
        if refused is self._headers:
            self._headers = {}

    def _fetch(self) -> None:
        import requests
        from google.auth import exceptions
        from google.auth.transport.requests import Request

        statuses: list[int] = []
        try:
            credentials = self._credentials = self._credentials or _build(self._settings)
            with requests.Session() as session:
                session.trust_env = not self._settings.is_local
                session.hooks["response"].append(lambda answer, **_: statuses.append(answer.status_code))
                request = Request(session)

                def send(url: str, *args: Any, **kwargs: Any) -> Any:
                    kwargs.setdefault("timeout", self._settings.request_timeout)
                    return request(_routed(url, self._settings), *args, **kwargs)

                credentials.refresh(send)  # type: ignore[no-untyped-call]
        except exceptions.DefaultCredentialsError:
            raise CredentialsError(
                "No usable Google credentials were found. Paste a service-account key into the connection's "
                "keyfile_dict, or set up Application Default Credentials on workers and triggerers."
            ) from None
        except exceptions.GoogleAuthError as error:
            self._credentials = None  # Its file may have been replaced.
            raise _explain(error, statuses[-1] if statuses else 0, self._settings) from None
        headers: dict[str, str] = {}
        credentials.apply(headers)  # type: ignore[no-untyped-call]
        self._headers = headers


def _routed(url: str, settings: Settings) -> str:
    """A loopback endpoint stands in for IAM too. google-auth's own override takes only https."""
    if settings.is_local and url.endswith(":generateAccessToken"):
        return f"{settings.endpoint}{urlsplit(url).path}"
    return url


def _explain(error: Exception, status: int, settings: Settings) -> CredentialsError | UnreachableError:
    """Goes by the status, as google-auth marks an outage as retryable for only some kinds of credentials."""
    if status not in (400, 401, 403, 404):
        answer = f"HTTP {status}" if status >= 400 else "no usable answer"
        return UnreachableError(f"no access token could be had: the token service gave {answer}.")
    said = str(error.args[0] if error.args else "")[:200]
    fix = "Check that the key and its service account still exist and are enabled."
    if (settings.impersonation_chain or settings.borrowed) and status == 403:
        fix = "Each account needs roles/iam.serviceAccountTokenCreator on the next one in impersonation_chain."
    return CredentialsError(f"Google refused the credentials (HTTP {status}: {said}). {fix}")


def _build(settings: Settings) -> Credentials:
    import google.auth
    from google.auth import impersonated_credentials
    from google.oauth2 import service_account

    credentials: Any
    if settings.borrowed:
        credentials, _ = settings.borrowed.load()
    elif settings.keyfile_dict:
        try:
            load: Any = service_account.Credentials.from_service_account_info
            credentials = load(settings.keyfile_dict, scopes=_SCOPES)
        except ValueError:
            raise CredentialsError(
                "The private_key in the connection's keyfile_dict is damaged. Paste the whole key file again."
            ) from None
    else:
        credentials, _ = google.auth.default(scopes=_SCOPES)
    if settings.impersonation_chain:
        *delegates, target = settings.impersonation_chain
        credentials = impersonated_credentials.Credentials(  # type: ignore[no-untyped-call]
            credentials,
            target_principal=target,
            target_scopes=_SCOPES,
            delegates=[f"projects/-/serviceAccounts/{account}" for account in delegates],
        )
    return credentials  # type: ignore[no-any-return]
