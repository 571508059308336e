"""The arguments of every operation: how each is read, and which go together. Tasks and the hook share them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any, NamedTuple

from dataflow_provider.core import (
    connection,
    costs,
    deployment,
    environment,
    jobs,
    launch_request,
    messages,
    names,
    places,
    states,
    values,
)
from dataflow_provider.core.checks import MetricCheck
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.jobs import JobChoice
from dataflow_provider.core.values import Reader, Unrendered, one_of, optional


class Gaps(Enum):
    """What to do about a placeholder that renders as nothing or None."""

    REFUSE = auto()
    # An empty string is a value.
    REFUSE_NONE = auto()
    # Where the placeholder is the whole value, the reader decides whether that means "unset".
    ASK_READER = auto()


class Rule(NamedTuple):
    read: Reader[Any]
    gaps: Gaps = Gaps.REFUSE
    # Makes a rendered or mapped value fit, where a typed one would be refused.
    fit: Reader[Any] = lambda value: value


Rules = Mapping[str, Rule]


def _states(value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        value = value.split(",")
    if value is not None and not value:
        raise InvalidInputError("is empty. Name a state, or leave it out.")
    return () if value is None else tuple(values.several(one_of(states.PREFIX, states.PHASES))(value))


def _pattern(value: object) -> str:
    pattern = value.pattern if isinstance(value, re.Pattern) and not value.flags & ~re.UNICODE else value
    values.text(pattern)
    try:
        return re.compile(str(pattern)).pattern
    except re.error as error:
        raise InvalidInputError(f"has {values.shown(pattern)}, which is no regular expression: {error}.") from None


def _replaces(value: object) -> str | bool | None:
    if value is None or not str(value).strip():
        return None
    if str(value).strip().lower() == "false":
        return False
    if str(value).strip().lower() == "true":
        raise InvalidInputError("cannot be True. Give the id or the exact name of the job to replace.")
    return names.job_id(value).id


def _fitted_shared_settings(value: Mapping[str, Any]) -> dict[str, Any]:
    return {name: LAUNCH[name].fit(setting) for name, setting in value.items()}


_IMPORTANCE = one_of(messages.PREFIX, messages.IMPORTANCES)
_FLAG = Rule(values.flag)
_MOMENT = Rule(optional(values.moment))
_DURATION = Rule(optional(values.duration))
_ANY_JOB_NAME = Rule(optional(names.any_job_name))

CONNECTION: Rules = {
    "dataflow_conn_id": Rule(values.text),
    "project_id": Rule(optional(places.project_id)),
    "region": Rule(optional(places.region)),
    "request_timeout": Rule(optional(values.request_timeout)),
    "impersonation_chain": Rule(connection.impersonation_chain, Gaps.ASK_READER),
}
WAITING: Rules = {
    "poll_interval": Rule(values.interval),
    "timeout": _DURATION,
    "log_messages": Rule(optional(_IMPORTANCE)),
}
JOB: Rules = {"job_id": Rule(optional(names.job_id)), "job_name": _ANY_JOB_NAME, "ended_after": _MOMENT}

FLEX: Rules = {"template_spec_path": Rule(launch_request.template_path)}
CLASSIC: Rules = {"template_path": Rule(launch_request.template_path)}
LAUNCH: Rules = {
    "job_name": Rule(optional(names.job_name), fit=optional(names.fitted_job_name)),
    "parameters": Rule(launch_request.strings_by_key, Gaps.REFUSE_NONE, launch_request.numbers_as_text),
    **{name: Rule(environment.SHARED_FIELDS[field], Gaps.ASK_READER) for name, field in environment.SHORTCUTS.items()},
    "labels": Rule(environment.SHARED_FIELDS[environment.LABELS], Gaps.REFUSE_NONE, launch_request.fitted_labels),
    "environment": Rule(environment.read, Gaps.ASK_READER, launch_request.fitted_environment),
    "wait": _FLAG,
    "validate_only": _FLAG,
}
# What `default_args` has of a launch's settings.
SHARED: Rules = {"shared_settings": Rule(environment.read_shared, Gaps.ASK_READER, _fitted_shared_settings)}
# The arguments that make a launch's request.
REQUEST = frozenset({*FLEX, *CLASSIC, *LAUNCH, *SHARED} - {"wait", "validate_only"})
DEPLOY: Rules = {
    "job_name": _ANY_JOB_NAME,
    "replaces": Rule(_replaces, Gaps.ASK_READER),
    **{name: Rule(optional(launch_request.template_path)) for name in (*FLEX, *CLASSIC)},
    "strategy": Rule(one_of("", deployment.STRATEGIES)),
    "stable_for": Rule(values.duration),
    "tolerate_errors": Rule(lambda value: values.several(_pattern)(() if value is None else value)),
    "cancel_after": _DURATION,
    "skip_if_unchanged": _FLAG,
    "transform_name_mapping": Rule(launch_request.strings_by_key, Gaps.REFUSE_NONE),
}
STOP: Rules = {
    "requested_state": Rule(one_of(states.PREFIX, [states.CANCELLED, states.DRAINED])),
    "wait": _FLAG,
    "missing_ok": _FLAG,
    "cancel_after": _DURATION,
}
STATE: Rules = {"until": Rule(_states)}
_BOUNDS = ("equals", "at_least", "at_most")
METRIC_CHECK: Rules = {
    "metric": Rule(values.text),
    "step": Rule(optional(values.text)),
    "namespace": Rule(optional(values.text)),
    **dict.fromkeys(_BOUNDS, Rule(optional(values.number))),
}
COST: Rules = {"prices": Rule(costs.read_prices)}
LIST_JOBS: Rules = {
    "filter": Rule(one_of("", ["ALL", "ACTIVE", "TERMINATED"])),
    "name_filter": Rule(optional(values.text)),
    "job_type": Rule(optional(one_of("JOB_TYPE_", [jobs.BATCH, jobs.STREAMING]))),
    "older_than": _DURATION,
    "max_items": Rule(values.whole_number(1, 1000)),
}
METRICS: Rules = {"since": _MOMENT, "max_items": Rule(values.whole_number(1, 5000))}
MESSAGES: Rules = {
    "minimum_importance": Rule(_IMPORTANCE),
    "since": _MOMENT,
    "until": _MOMENT,
    "max_items": Rule(values.whole_number(1, 1000)),
}

_GOOGLES_NAMES = {
    "gcp_conn_id": ("dataflow_conn_id",),
    "location": ("region",),
    "poll_sleep": ("poll_interval",),
    "template": ("template_path", "template_spec_path"),
    "body": ("template_spec_path",),
    "options": ("environment",),
    "dataflow_default_options": ("environment",),
    "wait_until_finished": ("wait",),
    "job_name_prefix": ("job_name",),
    "drain_pipeline": ("requested_state",),
    "stop_timeout": ("timeout",),
    "expected_statuses": ("until",),
}


def read_each(rules: Rules, given: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values.read(name, rules[name].read, value) for name, value in given.items()}


def to_store(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments that have been read, as JSON that their rules read back to the same values."""

    def plain(value: Any) -> Any:
        if isinstance(value, JobChoice):
            return {"jobId": value.id, "projectId": value.project_id, "region": value.region, "jobName": value.name}
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, datetime):
            return value.isoformat()
        return (list(value) or None) if isinstance(value, tuple) else value

    return {name: plain(value) for name, value in arguments.items()}


def refuse_googles_names(given: Iterable[str], ours: Iterable[str]) -> None:
    """Name our argument for one that only the Google provider has."""
    for name in set(given).difference(ours):
        if instead := [each for each in _GOOGLES_NAMES.get(name, ()) if each in ours]:
            raise InvalidInputError(f"{name} is the Google provider's argument. Here it is {' or '.join(instead)}.")


def check_together(arguments: Mapping[str, Any]) -> None:
    """The rules that span arguments, as far as these are present and rendered."""
    known = {name: value for name, value in arguments.items() if not isinstance(value, Unrendered)}
    given = {name for name, value in arguments.items() if value is not None}
    ways = {"job_id", "job_name"}
    if ways <= arguments.keys() and len(ways & given) != 1:
        raise InvalidInputError("Give either job_id or job_name, and not both.")
    if {"job_id", "ended_after"} <= given:
        raise InvalidInputError("ended_after chooses among jobs of one name. Remove it, or give job_name.")
    if known.get("missing_ok") and (job := known.get("job_id")) and names.could_be_a_name(job.id):
        raise InvalidInputError(f"job_id is {job.id!r}, a name, so missing_ok would always pass. Use job_name.")
    launch_request.checked_environment(arguments, is_flex=_is_flex(arguments))
    if known.get("requested_state") == states.CANCELLED and "cancel_after" in given:
        raise InvalidInputError("cancel_after limits a drain. Remove it, or request DRAINED.")
    if known.get("since") and known.get("until") and known["since"] >= known["until"]:
        raise InvalidInputError("since must be earlier than until.")
    if "metric" in arguments:
        _check_bounds(arguments, known, given)
    if "strategy" in arguments:
        _check_deploy(arguments, known, given)


def _check_bounds(arguments: Mapping[str, Any], known: Mapping[str, Any], given: set[str]) -> None:
    if set(_BOUNDS) <= arguments.keys() and not given.intersection(_BOUNDS):
        raise InvalidInputError("Give equals, at_least or at_most: there is nothing to compare the metric with.")
    rising = [known[name] for name in ("at_least", "equals", "at_most") if known.get(name) is not None]
    if rising != sorted(rising):
        raise InvalidInputError("No value can meet at_least, equals and at_most as they are given. Correct one.")


def _check_deploy(arguments: Mapping[str, Any], known: Mapping[str, Any], given: set[str]) -> None:
    paths = {*FLEX, *CLASSIC}
    if paths <= arguments.keys() and len(paths & given) != 1:
        raise InvalidInputError("Give either template_spec_path (Flex) or template_path (classic), and not both.")
    if "job_name" in arguments.keys() - given:
        raise InvalidInputError("job_name is required: a deploy finds the job to replace by its name.")
    if known.get("wait") is False:
        raise InvalidInputError("wait cannot be False: a deploy waits until its job is stable. Set stable_for.")
    if known.get("strategy", deployment.UPDATE) != deployment.UPDATE and known.get("transform_name_mapping"):
        raise InvalidInputError('transform_name_mapping is only for strategy="update". Remove it.')
    if known.get("timeout") is not None and "stable_for" in known and known["timeout"] <= known["stable_for"]:
        raise InvalidInputError("timeout bounds the whole deploy, so it must be longer than stable_for.")


def _is_flex(arguments: Mapping[str, Any]) -> bool | None:
    if arguments.get("template_spec_path") is not None:
        return True
    return False if arguments.get("template_path") is not None else None


def assemble(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Fold the arguments that choose a job into `job`, a launch's into `request`, and a check's into `check`."""
    rest = dict(arguments)
    if "job_id" in rest:
        by_id, name, ended_after = (rest.pop(key) for key in JOB)
        rest["job"] = by_id or JobChoice(name=name, ended_after=ended_after)
    if "environment" in rest:
        rest["request"] = launch_request.build(rest)
        for key in REQUEST:
            rest.pop(key, None)
    if "metric" in rest:
        rest["check"] = MetricCheck(**{key: rest.pop(key) for key in METRIC_CHECK})
    return rest
