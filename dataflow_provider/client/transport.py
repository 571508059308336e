"""Send calls: one pool, one token, and the one retry policy."""

from __future__ import annotations

import asyncio
import functools
import ssl
import time
from collections.abc import Awaitable, Callable

import httpx
import tenacity

from dataflow_provider import __version__
from dataflow_provider.client.answers import Call, read_answer
from dataflow_provider.client.credentials import TokenSource
from dataflow_provider.core.connection import Settings
from dataflow_provider.core.errors import (
    CredentialsError,
    DataflowError,
    NotFoundError,
    PermissionDeniedError,
    TransientError,
    UnreachableError,
)
from dataflow_provider.core.record import Json

LoadSettings = Callable[[], Awaitable[Settings]]

_CONNECTIONS = 20
_LONGEST_RETRYING_SECONDS = 90
# Dataflow now and then answers 404 for a job that exists.
_NOT_FOUND_ATTEMPTS = 4
# A long wait reads the connection again, so that it picks up a rotated key.
_SETTINGS_LIFE_SECONDS = 300
_SETTINGS_LIFE_WHEN_REFUSED_SECONDS = 1


@functools.cache
def _tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def retrying(attempts: int) -> tenacity.AsyncRetrying:
    def is_worth_repeating(state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, NotFoundError):
            return state.attempt_number < _NOT_FOUND_ATTEMPTS
        return isinstance(error, TransientError)

    return tenacity.AsyncRetrying(
        retry=is_worth_repeating,
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_after_delay(_LONGEST_RETRYING_SECONDS),
        wait=tenacity.wait_exponential(0.125, max=15) + tenacity.wait_random_exponential(0.125, max=15),
        reraise=True,
    )


class Transport:
    def __init__(self, load_settings: LoadSettings, settings: Settings | None = None) -> None:
        self._load_settings = load_settings
        self._current = (settings, TokenSource(settings)) if settings else None
        self._loaded_at = time.monotonic()
        self._was_refused = False
        self._pool: httpx.AsyncClient | None = None
        self._calls_under_way = 0
        self._preparing = asyncio.Lock()
        # httpx scans its whole queue for each request that ends, so calls queue here instead.
        self._slots = asyncio.Semaphore(_CONNECTIONS)

    async def aclose(self) -> None:
        """Close the pool. The token is kept, and the next call opens a new pool."""
        if self._calls_under_way:
            return  # Another thread shares this hook, and closes the pool when it has finished.
        pool, self._pool = self._pool, None
        if pool:
            await pool.aclose()

    async def send(self, call: Call, *, attempts: int, timeout: float | None) -> Json:
        self._calls_under_way += 1
        try:
            return await retrying(attempts)(self._send_authorized, call, timeout)
        finally:
            self._calls_under_way -= 1

    async def _send_authorized(self, call: Call, timeout: float | None) -> Json:
        try:
            return await self._send_once(call, timeout)
        except CredentialsError:
            # Nothing was done, so even a launch may go again, with a new token.
            self._was_refused = True
            return await self._send_once(call, timeout)
        except (PermissionDeniedError, NotFoundError):
            self._was_refused = True
            raise

    async def _send_once(self, call: Call, timeout: float | None) -> Json:
        async with self._slots:
            settings, tokens, pool = await self._prepare()
            timeout = timeout or settings.request_timeout
            try:
                headers = await tokens.headers()
            except (CredentialsError, TransientError) as error:
                raise type(error)(call.problem(str(error))) from None
            url = _base_url(settings, call) + call.path
            request = pool.request(call.method, url, params=call.query, json=call.body, headers=headers)
            try:
                response = await _within(timeout, request)
            except asyncio.TimeoutError:
                raise TransientError(call.problem(f"no answer came in {timeout:g} s.")) from None
            except (httpx.HTTPError, OSError) as error:
                why = f"{type(error).__name__} {error}".strip()
                kind = UnreachableError if isinstance(error, httpx.ConnectError) else TransientError
                raise kind(call.problem(f"the connection to {httpx.URL(url).host} failed ({why}).")) from None
        if response.status_code == 401:
            tokens.discard(headers)
        return read_answer(call, response)

    async def _prepare(self) -> tuple[Settings, TokenSource, httpx.AsyncClient]:
        async with self._preparing:
            life = _SETTINGS_LIFE_WHEN_REFUSED_SECONDS if self._was_refused else _SETTINGS_LIFE_SECONDS
            if self._current is None or time.monotonic() - self._loaded_at > life:
                await self._reload()
            assert self._current is not None
            if self._pool is None:
                self._pool = await asyncio.to_thread(_open_pool, self._current[0])
            return (*self._current, self._pool)

    async def _reload(self) -> None:
        try:
            settings = await self._load_settings()
        except DataflowError:
            # The settings at hand may still work, and this failure is no one call's own.
            if self._current is None:
                raise
        else:
            if self._current is None or settings != self._current[0]:
                self._current = (settings, TokenSource(settings))
        self._loaded_at, self._was_refused = time.monotonic(), False


async def _within(seconds: float, request: Awaitable[httpx.Response]) -> httpx.Response:
    """Before Python 3.12, `wait_for` drops a cancel that comes with the answer, and a killed trigger polls on."""
    task = asyncio.ensure_future(request)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise asyncio.TimeoutError
    return task.result()


def _base_url(settings: Settings, call: Call) -> str:
    if call.is_logging and not settings.is_local:
        return "https://logging.googleapis.com"
    return settings.endpoint or "https://dataflow.googleapis.com"


def _open_pool(settings: Settings) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=_tls(),
        timeout=None,
        trust_env=not settings.is_local,
        headers={"User-Agent": f"airflow-provider-dataflow/{__version__}"},
        limits=httpx.Limits(max_connections=_CONNECTIONS, max_keepalive_connections=_CONNECTIONS, keepalive_expiry=120),
    )
