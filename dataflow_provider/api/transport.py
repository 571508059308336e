"""Send calls over pooled connections with one shared access token, and say when to try one again."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import NamedTuple, TypeVar

import httpx
import tenacity

from dataflow_provider.api.auth import TokenSource
from dataflow_provider.api.calls import DATAFLOW, Call, read_response
from dataflow_provider.api.network import CONNECTIONS, connection_error, open_client
from dataflow_provider.api.settings import Settings
from dataflow_provider.core import errors
from dataflow_provider.core.errors import DataflowError, NotFoundError, TransientError
from dataflow_provider.core.record import Json
from dataflow_provider.core.times import DataflowClock, in_utc, now

_MOST_REFUSALS = 10
_REFUSAL_INTERVALS = (timedelta(seconds=0.5), timedelta(seconds=6))
_LONGEST_MISSING = timedelta(minutes=10)
_LONGEST_BACKOFF = timedelta(minutes=5)


def retrying(attempts: int, seconds: float) -> tenacity.AsyncRetrying:
    """Repeat a call at once, within a limit on attempts and on time."""
    return tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type((TransientError, NotFoundError)),
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_before_delay(seconds),
        wait=tenacity.wait_exponential(0.125, max=15) + tenacity.wait_random_exponential(0.125, max=15),
        reraise=True,
    )


def backoff(poll_interval: timedelta, pauses_so_far: int, jitter: float) -> timedelta:
    """How long a task pauses. It doubles each time, and `jitter`, from 0 to 1, spreads out a backfill's tasks."""
    seconds = poll_interval.total_seconds() * 2 ** min(pauses_so_far, 5)
    longest = max(_LONGEST_BACKOFF, poll_interval).total_seconds()
    return timedelta(seconds=min(seconds, longest) * (1 + jitter / 4))


class Refusals(NamedTuple):
    """The 403s and 404s since the last call that worked.

    Dataflow now and then gives either for a call that is fine. So a task fails only on the tenth in a row, or, for a
    job that it has seen, once the 404 has lasted ten minutes.
    """

    in_a_row: int = 0
    missing_since: datetime | None = None

    def after(self, error: DataflowError, *, job_was_seen: bool) -> Refusals:
        if job_was_seen and isinstance(error, NotFoundError):
            return self._replace(missing_since=self.missing_since or now())
        return self._replace(in_a_row=self.in_a_row + 1)

    @property
    def is_lasting(self) -> bool:
        is_gone = self.missing_since is not None and now() - self.missing_since >= _LONGEST_MISSING
        return is_gone or self.in_a_row >= _MOST_REFUSALS

    def interval(self, poll_interval: timedelta) -> timedelta | None:
        """The time until the next call, so that ten take under a minute. None if there is no count to finish."""
        shortest, longest = _REFUSAL_INTERVALS
        return max(shortest, min(poll_interval, longest)) if self.in_a_row else None


T = TypeVar("T")

LoadSettings = Callable[[], Awaitable[Settings]]

# A long wait reads the connection again, so that it picks up a rotated key.
_SETTINGS_LIFE_SECONDS = 300
_SETTINGS_LIFE_WHEN_REFUSED_SECONDS = 1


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
        """Send a call, with retries. All the attempts together take at most `timeout`, by default the connection's."""
        self._calls_under_way += 1
        try:
            limit = timeout or (await self._prepare())[0].request_timeout
            give_up_at = time.monotonic() + limit
            return await retrying(attempts, limit)(self._send_within, call, give_up_at)
        finally:
            self._calls_under_way -= 1

    async def new_credentials(self) -> tuple[dict[str, str], datetime | None]:
        """The headers of a new access token, and when it expires. For another process, which asks when it needs one."""
        settings, _ = await self._prepare()
        try:
            return await within(settings.request_timeout, (tokens := TokenSource(settings)).headers()), tokens.expiry
        except asyncio.TimeoutError:
            raise errors.UnreachableError(f"No access token came in {settings.request_timeout:g} s.") from None

    async def _send_within(self, call: Call, give_up_at: float) -> Json:
        timeout = give_up_at - time.monotonic()
        try:
            return await self._send_once(call, timeout)
        except errors.CredentialsError:
            # Dataflow did nothing, so even a launch may be sent again, with a new token.
            self._was_refused = True
            return await self._send_once(call, timeout)
        except (errors.PermissionDeniedError, errors.NotFoundError):
            self._was_refused = True
            raise

    async def _send_once(self, call: Call, timeout: float) -> Json:
        async with self._slots:
            give_up_at = time.monotonic() + timeout
            settings, tokens = await self._prepare()
            try:
                headers = await (tokens.headers() if tokens.is_ready else within(timeout, tokens.headers()))
            except asyncio.TimeoutError:
                raise errors.UnreachableError(call.problem(f"no access token came in {timeout:.3g} s.")) from None
            except errors.DataflowError as error:
                raise type(error)(call.problem(str(error))) from None
            base_url = _base_url(settings, call, tokens.universe_domain)
            pool, sent = await self._pool_for(base_url), now()
            request = pool.request(
                call.method, base_url + call.path, params=call.query, json=call.body, headers=headers
            )
            try:
                response = await within(give_up_at - time.monotonic(), request)
            except asyncio.TimeoutError:
                raise errors.TransientError(call.problem(f"no answer came in {timeout:.3g} s.")) from None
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
        if call.object_hook:
            # A hook is Python code, so unlike a plain `json.loads` this lets the event loop run meanwhile.
            return await asyncio.to_thread(read_response, call, response)
        return read_response(call, response)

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
        except errors.DataflowError:
            # The settings that were loaded before may still work.
            if self._current is None:
                raise
        else:
            if self._current is None or settings != self._current[0]:
                self._current = (settings, TokenSource(settings))
        self._loaded_at, self._was_refused = time.monotonic(), False


async def within(seconds: float | None, request: Awaitable[T]) -> T:
    """As `asyncio.wait_for`, but a cancel always reaches the caller, and with its message, which Airflow reads.

    Before Python 3.12, `wait_for` loses a cancel that comes with the result. Since then, `request` can replace it.
    """
    task = asyncio.ensure_future(request)
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise asyncio.TimeoutError
    return task.result()


def _base_url(settings: Settings, call: Call, universe_domain: str) -> str:
    """The connection's endpoint is Dataflow's. One on loopback is the emulator, which serves every service."""
    if settings.endpoint and (call.service is DATAFLOW or settings.is_local):
        return settings.endpoint
    return f"https://{call.service.name}.{universe_domain}"
