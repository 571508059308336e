"""Render templated arguments as text, and notice a placeholder that comes out as nothing.

Airflow's own rendering cannot be used: it turns a missing XCom into "None", and in a DAG with native
rendering it turns the string "1.10" into 1.1.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import jinja2
from jinja2 import defaults

from dataflow_provider.core import values
from dataflow_provider.core.arguments import OnEmpty
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.core.job import Job
from dataflow_provider.core.values import Unrendered
from dataflow_provider.runtime import compat

log = logging.getLogger(__name__)

_NOTHING_THERE = "Check that the XCom or param that it reads has a value."
_DATE_MACROS = r"\bmacros\.(ds_\w+|timedelta)"
_OF_THE_RUN = r"(ds|ts|data_interval|prev)(_\w+)?|(logical|execution)_date|run_id|dag|dag_run|var|conn"


def placeholder_pattern(dag: Any) -> re.Pattern[str]:
    custom = (dag and dag.jinja_environment_kwargs) or {}

    def marker(name: str) -> str:
        return re.escape(str(custom.get(name, getattr(defaults, name.upper()))))

    kinds = ("variable", "block", "comment")
    return re.compile(
        "|".join(f"{marker(f'{k}_start_string')}.*?{marker(f'{k}_end_string')}" for k in kinds), re.DOTALL
    )


def mark_unrendered(value: Any, placeholder: re.Pattern[str]) -> Any:
    """The value, with `Unrendered` in place of each part that is only known at run time."""

    def mark(leaf: Any) -> Any:
        if isinstance(leaf, str):
            return Unrendered(leaf) if placeholder.search(leaf) else leaf
        return Unrendered() if is_reference(leaf) else leaf

    if isinstance(value, Mapping) and (key := next((key for key in value if placeholder.search(str(key))), None)):
        raise InvalidInputError(f"has the key {values.shown(key)}, but only values are rendered. Use JSON text.")
    return _map_leaves(json_as_mapping(value, placeholder), mark)


class Renderer(NamedTuple):
    dag: Any
    context: Any
    # Values that a mapped task took from XCom. They are data, whatever braces they hold.
    resolved_ids: set[int]

    def render(self, value: Any, on_empty: OnEmpty) -> Any:
        if id(value) in self.resolved_ids:
            return value
        placeholder = placeholder_pattern(self.dag)
        value = json_as_mapping(value, placeholder)

        def render_leaf(leaf: Any) -> Any:
            if isinstance(leaf, str) and placeholder.search(leaf):
                return self._render_text(leaf, on_empty, is_field=leaf is value)
            return self._resolve(leaf, on_empty) if is_reference(leaf) else leaf

        return _map_leaves(value, render_leaf)

    def result_or_job(self, value: Any) -> Any:
        """A task that has failed has no result. So if `value` is its `output`, this is the job that it had."""
        from dataflow_provider.runtime.xcoms import JOB_KEY

        if getattr(value, "key", None) == "return_value" and hasattr(value, "operator"):
            with suppress(compat.XComNotFound):
                if value.resolve(self.context) is None and isinstance(
                    stored := value[JOB_KEY].resolve(self.context), Mapping
                ):
                    return Job.model_validate(stored["job"]).launch_result()
        return value

    def _render_text(self, template: str, on_empty: OnEmpty, *, is_field: bool) -> Any:
        text, filled = self._evaluate(template)
        is_whole = len(filled) == 1 and text.strip() == str(filled[0]).strip()
        has_objects = any(isinstance(value, (Mapping, list, tuple)) for value in filled)
        if on_empty is OnEmpty.AS_AIRFLOW:
            is_native = getattr(self.dag, "render_template_as_native_obj", False)
            if is_whole and ((has_objects and is_field) or (is_native and not isinstance(filled[0], str))):
                return filled[0]
            if any(value is None for value in filled):
                log.warning("The placeholder in %s rendered as None, which is sent as text.", values.shown(template))
            return text
        if has_objects:
            if is_whole and (is_field or on_empty is not OnEmpty.ALLOW_EMPTY):
                return filled[0]
            raise InvalidInputError("has a placeholder that is a list or a mapping. Use the filter join or tojson.")
        if is_whole and on_empty is OnEmpty.ASK_READER and (filled[0] is None or not text.strip()):
            return text
        if any(value is None for value in filled) or self._spells_out_none(template, filled):
            raise InvalidInputError(f"has a placeholder that rendered as None. {_NOTHING_THERE}")
        if on_empty in (OnEmpty.REFUSE, OnEmpty.ASK_READER) and not all(str(value).strip() for value in filled):
            raise InvalidInputError(f"has a placeholder that rendered as nothing. {_NOTHING_THERE}")
        return text

    def _spells_out_none(self, template: str, filled: list[Any]) -> bool:
        """Whether a filter or `~` has turned None into text, as in "gs://bucket/None".

        The word can also be a value. So the template is evaluated again with `_Nothing` in place of each None.
        """
        if not (words := str(filled).lower().count("none")):
            return False
        try:
            again = str(self._evaluate(template, _Nothing())[1]).lower()
        except InvalidInputError:
            # A filter such as tojson, which treats None as a value of its own.
            return False
        return _Nothing.TEXT in again and again.count("none") < words

    def _evaluate(self, template: str, nothing: _Nothing | None = None) -> tuple[str, list[Any]]:
        """The text, and what each placeholder gave. `nothing` stands in for every None that is looked up."""
        filled: list[Any] = []

        @jinja2.pass_context  # Which also stops Jinja from evaluating constants in branches that are not taken.
        def record(_: Any, value: Any) -> Any:
            filled.append(value)
            return value

        environment = compat.text_environment(self.dag).overlay(finalize=record, keep_trailing_newline=True)
        if nothing is not None:
            _replace_none(environment, nothing)
        try:
            return compat.render_text(environment.from_string(template), self.context), filled
        except (jinja2.TemplateError, TypeError, ValueError) as error:
            raise InvalidInputError(f"could not be rendered: {error}.{_advice(error)}") from None

    def _resolve(self, reference: Any, on_empty: OnEmpty) -> Any:
        try:
            if hasattr(reference, "resolve"):
                value = reference.resolve(self.context)
            else:
                value = reference(context=self.context, jinja_env=compat.text_environment(self.dag))
        except compat.XComNotFound as error:
            raise InvalidInputError(f"reads an XCom that is not there: {error}") from None
        if on_empty is OnEmpty.AS_AIRFLOW:
            return value
        if value is None and on_empty is not OnEmpty.ASK_READER:
            raise InvalidInputError(f"came out as None. {_NOTHING_THERE}")
        return "None" if value is None else value


class _Nothing:
    """Behaves as None does in a template, but can be recognised once it has become text."""

    TEXT = "q7zmissingq7z"

    def __repr__(self) -> str:
        return self.TEXT

    def __bool__(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return other is None or other is self

    def __hash__(self) -> int:
        return hash(None)


def _replace_none(environment: jinja2.Environment, nothing: _Nothing) -> None:
    def replacing(look_up: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *args, **kwargs: nothing if (found := look_up(*args, **kwargs)) is None else found

    for method in ("call", "getattr", "getitem"):
        setattr(environment, method, replacing(getattr(environment, method)))
    variables = {"resolve_or_missing": replacing(environment.context_class.resolve_or_missing)}
    environment.context_class = type("Context", (environment.context_class,), variables)
    environment.tests = environment.tests | {"none": lambda value: value is None or value is nothing}


def is_same_in_every_instance(value: Any, dag: Any, *, is_params_mapped: bool) -> bool:
    """Whether a literal or a template is sure to render alike for all the instances of a mapped task."""
    from jinja2 import meta  # Here, as every parse of a DAG would pay for it.

    if not isinstance(value, str):
        return not is_reference(value)
    try:
        used = meta.find_undeclared_variables(compat.text_environment(dag).parse(re.sub(_DATE_MACROS, "ds", value)))
    except jinja2.TemplateError:
        return False
    return "random" not in value and all(
        re.fullmatch(_OF_THE_RUN, name) or (name == "params" and not is_params_mapped) for name in used
    )


def _advice(error: Exception) -> str:
    if re.match(r"'(ds|ts|logical_date|data_interval)\w*' is undefined", str(error)):
        date = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"
        return f" A run that is triggered by hand may have no date: use {date}."
    return ""


def is_reference(value: Any) -> bool:
    """An XComArg, a DAG param, `literal(...)`, or a function that Airflow calls to render the field."""
    return callable(value) or (hasattr(value, "resolve") and not hasattr(value, "__fspath__"))


def json_as_mapping(value: Any, placeholder: re.Pattern[str]) -> Any:
    """Parse JSON text before rendering it, so that a quote in a rendered value cannot change its structure."""
    if isinstance(value, str) and re.match(r'\s*\{\s*"', value):
        with suppress(InvalidInputError):
            parsed = values.mapping(value)
            if not any(map(placeholder.search, parsed)):
                return parsed
    return value


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        changed = {}
        for key, item in value.items():
            with values.naming(f"[{key!r}]"):
                changed[key] = _map_leaves(item, change)
        return changed
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_map_leaves(item, change) for item in value]
    return change(value)
