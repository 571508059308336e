"""Send calls: one pool, one token, and the one retry policy."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

import httpx
import tenacity

from dataflow_provider.client.answers import Call, read_answer
from dataflow_provider.client.credentials import TokenSource
from dataflow_provider.client.network import CONNECTIONS, connection_error, open_client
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
from dataflow_provider.core.times import DataflowClock, in_utc, now

T = TypeVar("T")

LoadSettings = Callable[[], Awaitable[Settings]]

# Dataflow now and then answers 404 for a job that exists.
_NOT_FOUND_ATTEMPTS = 4
# A long wait reads the connection again, so that it picks up a rotated key.
_SETTINGS_LIFE_SECONDS = 300
_SETTINGS_LIFE_WHEN_REFUSED_SECONDS = 1


def retrying(attempts: int, seconds: float) -> tenacity.AsyncRetrying:
    def is_worth_repeating(state: tenacity.RetryCallState) -> bool:
        error = state.outcome.exception() if state.outcome else None
        if isinstance(error, NotFoundError):
            return state.attempt_number < _NOT_FOUND_ATTEMPTS
        return isinstance(error, TransientError)

    return tenacity.AsyncRetrying(
        retry=is_worth_repeating,
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_before_delay(seconds),
        wait=tenacity.wait_exponential(0.125, max=15) + tenacity.wait_random_exponential(0.125, max=15),
        reraise=True,
    )


class Transport:
    def __init__(self, load_settings: LoadSettings, settings: Settings | None = None) -> None:
        self.clock = DataflowClock()
        self._load_settings = load_settings
        self._current = (settings, TokenSource(settings)) if settings else None
        self._loaded_at = time.monotonic()
        self._was_refused = False
        # By base URL, as each host may have its own proxy.
        self._pools: dict[str, httpx.AsyncClient] = {}
        self._calls_under_way = 0
        self._preparing = asyncio.Lock()
        # httpx scans its whole queue for each request that ends, so calls queue here instead.
        self._slots = asyncio.Semaphore(CONNECTIONS)

    async def aclose(self) -> None:
        """Close the pool. The token is kept, and the next call opens a new pool."""
        if self._calls_under_way:
            return  # Another thread shares this hook, and closes the pool when it has finished.
        pools, self._pools = self._pools, {}
        for pool in pools.values():
            await pool.aclose()

    async def send(self, call: Call, *, attempts: int, timeout: float | None) -> Json:
        """All the attempts together take at most `timeout`, by default the connection's."""
        self._calls_under_way += 1
        try:
            limit = timeout or (await self._prepare())[0].request_timeout
            give_up_at = time.monotonic() + limit
            return await retrying(attempts, limit)(self._send_within, call, give_up_at)
        finally:
            self._calls_under_way -= 1

    async def _send_within(self, call: Call, give_up_at: float) -> Json:
        timeout = give_up_at - time.monotonic()
        try:
            return await self._send_once(call, timeout)
        except CredentialsError:
            # Nothing was done, so even a launch may go again, with a new token.
            self._was_refused = True
            return await self._send_once(call, timeout)
        except (PermissionDeniedError, NotFoundError):
            self._was_refused = True
            raise

    async def _send_once(self, call: Call, timeout: float) -> Json:
        async with self._slots:
            give_up_at = time.monotonic() + timeout
            settings, tokens = await self._prepare()
            try:
                headers = await (tokens.headers() if tokens.is_ready else _within(timeout, tokens.headers()))
            except asyncio.TimeoutError:
                raise UnreachableError(call.problem(f"no access token came in {timeout:.3g} s.")) from None
            except DataflowError as error:
                raise type(error)(call.problem(str(error))) from None
            base_url = _base_url(settings, call, tokens.universe_domain)
            pool, sent = await self._pool_for(base_url), now()
            request = pool.request(
                call.method, base_url + call.path, params=call.query, json=call.body, headers=headers
            )
            try:
                response = await _within(give_up_at - time.monotonic(), request)
            except asyncio.TimeoutError:
                raise TransientError(call.problem(f"no answer came in {timeout:.3g} s.")) from None
            except (httpx.HTTPError, OSError) as error:
                kind, why = connection_error(error, base_url)
                raise kind(call.problem(why)) from None
        if response.status_code == 401:
            tokens.discard(headers)
        # An error page may be a proxy's, with a clock of its own.
        if response.is_success:
            with suppress(ValueError):
                date = in_utc(parsedate_to_datetime(response.headers.get("date", "")))
                self.clock.learn(date, sent=sent, received=now())
        return read_answer(call, response)

    async def _prepare(self) -> tuple[Settings, TokenSource]:
        async with self._preparing:
            life = _SETTINGS_LIFE_WHEN_REFUSED_SECONDS if self._was_refused else _SETTINGS_LIFE_SECONDS
            if self._current is None or time.monotonic() - self._loaded_at > life:
                await self._reload()
            assert self._current is not None
            return self._current

    async def _pool_for(self, base_url: str) -> httpx.AsyncClient:
        async with self._preparing:
            if base_url not in self._pools:
                self._pools[base_url] = await asyncio.to_thread(open_client, httpx.AsyncClient, base_url)
            return self._pools[base_url]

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


async def _within(seconds: float, request: Awaitable[T]) -> T:
    """Before Python 3.12, `wait_for` drops a cancel that comes with the answer, and a killed trigger polls on."""
    task = asyncio.ensure_future(request)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise asyncio.TimeoutError
    return task.result()


def _base_url(settings: Settings, call: Call, universe_domain: str) -> str:
    if call.is_logging and not settings.is_local:
        return f"https://logging.{universe_domain}"
    return settings.endpoint or f"https://dataflow.{universe_domain}"
