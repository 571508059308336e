"""How an operator holds its arguments: literals are checked when the DAG is parsed, the rest after rendering."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException

from dataflow_provider.core import values
from dataflow_provider.core.arguments import Argument, read_each
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.core.values import Unrendered
from dataflow_provider.runtime import compat
from dataflow_provider.runtime.rendering import (
    Renderer,
    is_reference,
    json_as_mapping,
    mark_unrendered,
    placeholder_pattern,
)


def read_literals(fields: Mapping[str, Argument], given: Mapping[str, Any], dag: Any) -> dict[str, Any]:
    """The clean values, with `Unrendered` for what is only known at run time."""
    placeholder, literals = placeholder_pattern(dag), {}
    for name, value in given.items():
        with values.naming(name):
            literal = literals[name] = (
                mark_unrendered(value, placeholder) if _is_rendered(fields[name], value) else value
            )
            if isinstance(literal, Unrendered) and literal and (check := fields[name].check_template):
                check(literal, placeholder)
    return read_each(fields, literals)


def render_fields(
    task: Any, fields: Mapping[str, Argument], context: Any, resolved_ids: set[int]
) -> dict[str, DataflowError]:
    """Render the task's attributes in place, and return the error of each that could not be rendered.

    :param resolved_ids: The `id` of each value that a mapped task took from XCom.
    """
    renderer = Renderer(task.get_dag(), context, resolved_ids | _ids_of_expanded_values(task, fields))
    errors: dict[str, DataflowError] = {}
    for name, field in fields.items():
        value = getattr(task, name)
        try:
            with values.naming(name):
                value = renderer.result_or_job(value) if name == "job_id" else value
                # A literal has been checked already, so `fit` leaves it as it is.
                setattr(
                    task,
                    name,
                    field.fit(renderer.render(value, field.on_empty) if _is_rendered(field, value) else value),
                )
        except InvalidInputError as error:
            errors[name] = error
        except (AirflowSkipException, AirflowFailException):
            raise
        except Exception as error:
            # Such as a Variable that is gone. A task that resumes may not need the value any more.
            errors[name] = DataflowError(f"{name} could not be rendered: {type(error).__name__}: {error}")
    return errors


def _is_rendered(field: Argument, value: Any) -> bool:
    return not field.is_left_to_airflow and (field.is_template or is_reference(value))


def _ids_of_expanded_values(task: Any, fields: Mapping[str, Argument]) -> set[int]:
    """The dicts and lists that `expand_kwargs` took from XCom. They are data, though Airflow would render them."""
    if compat.mapped_arguments(task) is not None:
        return set()
    in_partial, shared = compat.partial_arguments(task), list((task.get_dag().default_args or {}).values())
    rest = (getattr(task, name) for name, field in fields.items() if field.is_public and name not in in_partial)
    return {id(value) for value in rest if isinstance(value, (dict, list)) and value not in shared}


def with_signature(init: Callable[..., None], fields: Mapping[str, Argument]) -> Callable[..., None]:
    """Wrap `init` so that its signature names the fields. Airflow reads that for `default_args` and for `.expand()`."""

    def __init__(self: Any, **kwargs: Any) -> None:
        init(self, **kwargs)

    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    rest = inspect.Parameter("kwargs", inspect.Parameter.VAR_KEYWORD)
    named = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
        for name, field in fields.items()
        if field.is_public
    ]
    __init__.__signature__ = inspect.Signature([this, *named, rest])  # type: ignore[attr-defined]
    return __init__


def with_json_parsed(given: Mapping[str, Any], dag: Any) -> dict[str, Any]:
    """Parse JSON text. Airflow masks a secret under a key such as `password` only in a mapping."""
    if not any(isinstance(value, str) and '"' in value for value in given.values()):
        return dict(given)
    return {name: json_as_mapping(value, placeholder_pattern(dag)) for name, value in given.items()}
