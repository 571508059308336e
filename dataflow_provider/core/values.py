"""Read values as people type them and as templates render them.

Each reader returns the clean value, or raises InvalidInputError with a sentence that follows the field's name.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar
from urllib.parse import unquote

from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.text import shorten
from dataflow_provider.core.times import in_utc, parse_time

T = TypeVar("T")
Reader = Callable[[Any], T]

_LONGEST_DURATION = timedelta(days=36_500)
_STORAGE_URL = (
    r"https?://(?:console\.cloud\.google\.com/storage/browser/(?:_details/)?|storage\.(?:cloud\.google|googleapis)\.com/)"
    r"([^?;#]+)"
)


class Unrendered(str):
    """Stands, while a DAG is parsed, for a value that is only known at run time."""


def shown(value: object) -> str:
    return shorten(repr(value), 120)


def near_words(word: str, known: Iterable[str], cutoff: float = 0.6, most: int = 3) -> list[str]:
    import difflib  # Here, as every parse of a DAG would pay for it.

    return difflib.get_close_matches(word[:200], list(known), most, cutoff)


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    close = near_words(word, known, cutoff)
    return f" Did you mean {' or '.join(close)}?" if close else ""


@contextmanager
def naming(field: str) -> Iterator[None]:
    """Put the field's name in front of a reader's complaint."""
    try:
        yield
    except InvalidInputError as error:
        separator = "" if str(error).startswith("[") else " "
        raise InvalidInputError(f"{field}{separator}{error}") from None


def read(field: str, reader: Reader[T], value: object) -> T | Unrendered:
    if isinstance(value, Unrendered):
        return value
    with naming(field):
        return reader(value)


def optional(reader: Reader[T]) -> Reader[T | None]:
    return lambda value: None if value is None else reader(value)


def empty_is_unset(reader: Reader[T]) -> Reader[T | None]:
    """For a text that may be left empty. "None", which a missing XCom renders as, still goes to the reader."""
    return lambda value: None if value is None or not str(value).strip() else reader(value)


def blank_is_unset(reader: Reader[T]) -> Reader[T | None]:
    """For a number or a flag that a DAG param of None may leave to Dataflow."""
    return lambda value: None if value is None or str(value).strip() in ("", "None") else reader(value)


def text(value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInputError(f"must be text, not {shown(value)}.")
    if value.strip() in ("", "None"):
        raise InvalidInputError(f"came out as {value.strip() or 'nothing'}. Give it a value, or leave it out.")
    return value.strip()


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "false"):
        raise InvalidInputError(f"must be True or False, not {shown(value)}.")
    return word == "true"


def number(value: object) -> int | float:
    if isinstance(value, (str, int, float, Decimal)) and not isinstance(value, bool):
        with suppress(ValueError):
            return int(str(value))  # A count past 2**53 would not survive a float.
        with suppress(ValueError):
            if math.isfinite(float(value)):
                return float(value)
    raise InvalidInputError(f"must be a number, not {shown(value)}.")


def whole_number(least: int, most: int = 2**31 - 1) -> Reader[int]:
    def reader(value: object) -> int:
        amount = number(value)
        if amount != int(amount) or not least <= amount <= most:
            raise InvalidInputError(f"must be a whole number from {least} to {most}, not {shown(value)}.")
        return int(amount)

    return reader


def duration(value: object) -> timedelta:
    # A timedelta that went through a template arrives as "2 days, 1:30:00".
    if isinstance(value, str) and (parts := re.fullmatch(r"(?:(\d+) days?, )?(\d+):(\d\d):(\d\d(?:\.\d+)?)", value)):
        value = sum(float(part or 0) * unit for part, unit in zip(parts.groups(), (86400, 3600, 60, 1), strict=True))
    with suppress(InvalidInputError):
        seconds = value.total_seconds() if isinstance(value, timedelta) else number(value)
        if 0 <= seconds <= _LONGEST_DURATION.total_seconds():
            return timedelta(seconds=seconds)
    raise InvalidInputError(f"must be seconds or a timedelta, from 0 to 100 years, not {shown(value)}.")


def interval(value: object) -> timedelta:
    if not (length := duration(value)):
        raise InvalidInputError("must be more than 0 seconds.")
    return length


def request_timeout(value: object) -> float:
    seconds = duration(value).total_seconds()
    if not 1 <= seconds <= 3600:
        raise InvalidInputError(f"must be from 1 to 3600 seconds, not {shown(value)}. It bounds one call, not the job.")
    return seconds


def moment(value: object) -> datetime:
    if isinstance(value, datetime):
        return in_utc(value)
    if isinstance(value, (str, date)) and re.match(r"\d{4}-?\d\d-?\d\d", str(value).strip()):
        with suppress(ValueError):
            return parse_time(str(value).strip().upper())
    raise InvalidInputError(f"must be a datetime or RFC 3339 text like 2026-01-31T08:00:00Z, not {shown(value)}.")


def one_of(prefix: str, names: Iterable[str]) -> Reader[str]:
    """An enum value in any case, with or without its prefix. Returns it as Dataflow writes it."""
    choices = [name.removeprefix(prefix) for name in names]

    def reader(value: object) -> str:
        word = str(value).strip().upper().replace("-", "_").removeprefix(prefix)
        if not isinstance(value, str) or word not in choices:
            raise InvalidInputError(f"must be one of {', '.join(choices)}, not {shown(value)}.")
        return prefix + word

    return reader


def several(reader: Reader[T]) -> Reader[list[T]]:
    """A list, or one item that stands for a list of one."""

    def read_all(value: object) -> list[T]:
        items = value if isinstance(value, (list, tuple, set, frozenset)) else [value]
        return [reader(item) for item in items if not isinstance(item, Unrendered)]

    return read_all


def mapping(value: object) -> dict[str, Any]:
    """A mapping or its JSON text. Complaints quote none of it, as it may hold secrets."""
    if value is None:
        return {}
    if isinstance(value, str):
        try:
            value = json.loads(text(value), object_pairs_hook=_without_repeats)
        except json.JSONDecodeError as error:
            raise InvalidInputError(
                f"is not valid JSON ({error.msg}, line {error.lineno} column {error.colno}). "
                "Pass a dict, or JSON text with double quotes; in a template, use the tojson filter."
            ) from None
    if not isinstance(value, Mapping):
        raise InvalidInputError(f"must be a mapping or its JSON text, not a {type(value).__name__}.")
    for key in value:
        if not isinstance(key, str) or not key.strip():
            raise InvalidInputError(f"has the key {shown(key)}. Keys must be text, and not empty.")
    return dict(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise InvalidInputError(f"has the key {shown(key)} twice. Keep one.")
        found[key] = value
    return found


def storage_path(value: object) -> str:
    path = text(value)
    if url := re.match(_STORAGE_URL, path):
        raise InvalidInputError(f"is a web address. Write it as gs://{unquote(url[1])}")
    if not re.fullmatch(r"gs://[^/\s]+(/[^\r\n]*)?", path):
        raise InvalidInputError(f"must be a Cloud Storage path like gs://bucket/folder/name, not {shown(path)}.")
    return path


def impersonation_chain(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, (list, tuple)) else [value]
    typed = " ".join(str(item) for item in items if item is not None and not isinstance(item, Unrendered))
    accounts = tuple(filter(None, re.split(r"[\s,\[\]\"']+", typed)))
    if not all(re.fullmatch(r"[\w.+-]+@[\w.-]+|\d+", account) for account in accounts):
        raise InvalidInputError("must be service accounts' e-mail addresses, with commas between them.")
    return accounts
