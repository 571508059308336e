"""How a task holds its arguments: literals are checked when the DAG is parsed, the rest after rendering."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from airflow.providers.common.compat.sdk import BaseOperator

from dataflow_provider import _compat
from dataflow_provider.core import names, values
from dataflow_provider.core.arguments import Rules, assemble, check_together, read_each
from dataflow_provider.core.errors import InvalidInputError
from dataflow_provider.rendering import Renderer, as_typed, placeholder_pattern


class CheckedOperator(BaseOperator):
    """Each class names the rules of its own arguments in `own_rules`. All of them are templated."""

    own_rules: ClassVar[Rules] = {}
    rules: ClassVar[Rules] = {}
    template_fields: Sequence[str] = ()
    _render_error: str = ""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.rules = {
            name: rule for base in reversed(cls.__mro__) for name, rule in vars(base).get("own_rules", {}).items()
        }
        cls.template_fields = tuple(dict.fromkeys([*cls.rules, *cls.template_fields]))

    def _take(self, **given: Any) -> None:
        """Store arguments, and check them all once the last class has stored its own."""
        for name, value in given.items():
            setattr(self, name, value)
        # A mapped task is built on the worker, where an error here would spend retries.
        if self.rules.keys() <= vars(self).keys() and not _compat.is_mapped_instance(self):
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
        if isinstance(template := typed.get("job_name"), values.Unrendered) and template:
            with values.naming("job_name"):
                names.check_name_template(template, placeholder)
        check_together(read_each(cls.rules, typed))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """As Airflow's, but a wrong literal is refused now."""
        partial = vars(BaseOperator)["partial"].__get__(None, cls)(**kwargs)
        with values.naming(f"Task {kwargs['task_id']!r}:"):
            cls._check_literals(kwargs, partial.kwargs.get("dag"))
        return partial

    def _do_render_template_fields(
        self, parent: Any, template_fields: Iterable[str], context: Any, jinja_env: Any, seen_oids: set[int]
    ) -> None:
        """The one method that Airflow calls to render both plain and mapped tasks."""
        ours = [name for name in template_fields if parent is self and name in self.rules]
        others = [name for name in template_fields if name not in ours]
        super()._do_render_template_fields(parent, others, context, jinja_env, seen_oids)
        renderer = Renderer(self.get_dag(), context, seen_oids)
        try:
            for name in ours:
                with values.naming(name):
                    rendered = renderer.render(getattr(self, name), self.rules[name].gaps)
                    # A name that was typed already fits, and so stays as it is.
                    if name == "job_name" and rendered is not None:
                        rendered = names.fitted_job_name(rendered)
                setattr(self, name, rendered)
        except InvalidInputError as error:
            # Kept for `execute`, which fails the task in the one way that all versions and callbacks see.
            self._render_error = str(error)

    def _arguments(self) -> dict[str, Any]:
        if self._render_error:
            raise InvalidInputError(self._render_error)
        arguments = read_each(self.rules, {name: getattr(self, name) for name in self.rules})
        check_together(arguments)
        return assemble(arguments)
