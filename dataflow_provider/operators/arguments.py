"""How a task holds its arguments: literals are checked when the DAG is parsed, the rest after rendering."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar

from airflow.providers.common.compat.sdk import AirflowFailException, AirflowSkipException, BaseOperator

from dataflow_provider import _compat
from dataflow_provider.core import names, values
from dataflow_provider.core.arguments import LAUNCH, Rules, check_together, read_each, refuse_googles_names
from dataflow_provider.core.errors import DataflowError, InvalidInputError
from dataflow_provider.rendering import Renderer, as_typed, json_as_mapping, placeholder_pattern


class CheckedOperator(BaseOperator):
    """Each class names the rules of its own arguments in `own_rules`. All of them are templated."""

    own_rules: ClassVar[Rules] = {}
    rules: ClassVar[Rules] = {}
    template_fields: Sequence[str] = ()
    # By argument. They are kept for `execute`, which fails the task in the one way that all callbacks see.
    _render_errors: Mapping[str, DataflowError] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.rules = {
            name: rule for base in reversed(cls.__mro__) for name, rule in vars(base).get("own_rules", {}).items()
        }
        cls.template_fields = tuple(dict.fromkeys([*cls.rules, *cls.template_fields]))

    def __init__(self, **kwargs: Any) -> None:
        with values.naming(f"Task {kwargs.get('task_id')!r}:"):
            refuse_googles_names(kwargs, self.rules)
        super().__init__(**kwargs)

    def _take(self, **given: Any) -> None:
        """Store arguments, and check them all once the last class has stored its own."""
        # A mapped task is built on the worker, where its values are data, and an error would spend retries.
        is_typed = not _compat.is_mapped_instance(self)
        for name, value in (_with_json_parsed(given, self.get_dag()) if is_typed else given).items():
            setattr(self, name, value)
        if self.rules.keys() <= vars(self).keys() and is_typed:
            with values.naming(f"Task {self.task_id!r}:"):
                self._check_literals(vars(self), self.get_dag())

    @classmethod
    def _check_literals(cls, given: dict[str, Any], dag: Any) -> None:
        placeholder = placeholder_pattern(dag)
        typed = {
            name: values.read(name, lambda raw: as_typed(raw, placeholder), value)
            for name, value in given.items()
            if name in cls.rules
        }
        template = typed.get("job_name")
        if isinstance(template, values.Unrendered) and template and cls.rules["job_name"] is LAUNCH["job_name"]:
            with values.naming("job_name"):
                names.check_name_template(template, placeholder)
        check_together(read_each(cls.rules, typed))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """As Airflow's, but a wrong literal is refused now."""
        with values.naming(f"Task {kwargs.get('task_id')!r}:"):
            refuse_googles_names(kwargs, cls.rules)
            partial = vars(BaseOperator)["partial"].__get__(None, cls)(**kwargs)
            cls._check_literals(kwargs, dag := partial.kwargs.get("dag"))
        partial.kwargs.update(_with_json_parsed({name: kwargs[name] for name in kwargs.keys() & cls.rules.keys()}, dag))
        return partial

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        """The one method that Airflow calls to render both plain and mapped tasks."""
        ours = [name for name in template_fields if parent is self and name in self.rules]
        others = [name for name in template_fields if name not in ours]
        super()._do_render_template_fields(parent, others, context, jinja_env, seen_oids)
        if ours:
            self._render_arguments(ours, Renderer(self.get_dag(), context, seen_oids | self._ids_of_data()))

    def _ids_of_data(self) -> set[int]:
        """Airflow would render the dicts and lists that `expand_kwargs` took from XCom, braces and all."""
        if _compat.mapped_arguments(self) is not None:
            return set()
        typed = {*_compat.partial_arguments(self), "shared_settings"}
        shared = list((self.get_dag().default_args or {}).values())  # type: ignore[union-attr]
        data = (getattr(self, name) for name in self.rules if name not in typed)
        return {id(value) for value in data if isinstance(value, (dict, list)) and value not in shared}

    def _render_arguments(self, fields: list[str], renderer: Renderer) -> None:
        errors: dict[str, DataflowError] = {}
        for name in fields:
            rule = self.rules[name]
            try:
                with values.naming(name):
                    # A value that was typed already fits, and so stays as it is.
                    setattr(self, name, rule.fit(renderer.render(getattr(self, name), rule.gaps)))
            except InvalidInputError as error:
                errors[name] = error
            except (AirflowSkipException, AirflowFailException):
                raise
            except Exception as error:
                # Such as a Variable that is gone. A task that resumes may not need the value any more.
                errors[name] = DataflowError(f"{name} could not be rendered: {type(error).__name__}: {error}")
        self._render_errors = errors

    def _read(self, fields: Iterable[str]) -> dict[str, Any]:
        """The clean values of these arguments."""
        given = {name: getattr(self, name) for name in fields}
        if error := next((self._render_errors[name] for name in given if name in self._render_errors), None):
            raise error
        return read_each(self.rules, given)


def _with_json_parsed(given: Mapping[str, Any], dag: Any) -> dict[str, Any]:
    """Airflow masks a secret under a key such as `password` only in a mapping, not in its JSON text."""
    if not any(isinstance(value, str) and '"' in value for value in given.values()):
        return dict(given)
    return {name: json_as_mapping(value, placeholder_pattern(dag)) for name, value in given.items()}
