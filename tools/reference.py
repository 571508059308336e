"""Write docs/reference.md from the docstrings, the signatures and the argument classes: `make docs`."""

import argparse
import inspect
import re
from collections import Counter
from datetime import timedelta
from pathlib import Path

from dataflow_provider import drop_in, events, hooks, operators, sensors
from dataflow_provider.events.arguments import EventArguments
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier
from dataflow_provider.retries import DataflowRetryPolicy
from dataflow_provider.runtime.arguments import ConnectionArguments, OperatorArguments, TaskArguments

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"
REQUIRED = inspect.Parameter.empty
# An argument that is the same in this many tasks is described once.
SHARED_BY = 4

INTRODUCTION = """\
# Reference

`make docs` writes this page from the docstrings. Each class names all the arguments that it adds to Airflow's own.
Every argument of a task can be a template or be mapped, except that Airflow does not render `yaml`. A duration is
seconds or a `timedelta`.
"""
DROP_INS = """\
## The drop-ins

These are in `dataflow_provider.drop_in`. Their arguments mean what they mean in the Google provider 22.8 and the
Beam provider 6.3, but for the
[listed differences](drop-ins.md). `deferrable` follows `[operators] default_deferrable`.
"""


def page():
    tasks = [getattr(module, name) for module in (operators, sensors) for name in module.__all__]
    names = [kind.__name__ for kind in (*tasks, DataflowFailureNotifier, DataflowRetryPolicy, DataflowHook)] + [
        "DataflowJobEventTrigger"
    ]
    counts = Counter(row for task in tasks for row in _rows_of(task).items())
    # Of a name with two meanings, the commoner one is shared.
    shared = dict(row for row in sorted(counts, key=lambda row: (row[0], counts[row])) if counts[row] >= SHARED_BY)
    links = (
        ["[Shared arguments](#shared-arguments)"]
        + [f"[`{name}`](#{name.lower()})" for name in (*names, "jobs_for_this_run")]
        + ["[The drop-ins](#the-drop-ins)"]
    )
    return "\n".join(
        [
            INTRODUCTION,
            "".join(f"- {link}\n" for link in links),
            f"## Shared arguments\n\nEach task below says which of these it takes.\n\n{_table(shared)}",
            *(_task(task, shared) for task in tasks),
            _plain_class(DataflowFailureNotifier),
            _plain_class(DataflowRetryPolicy),
            _plain_class(DataflowHook) + "\n" + _methods(tasks),
            _events(),
            DROP_INS,
            *(_drop_in(getattr(drop_in, name)) for name in drop_in.__all__ if name != "CheckJobRunning"),
        ]
    )


def _rows_of(task):
    defaults = defaults_of(task.own_fields)
    if issubclass(task, sensors.DataflowSensor):
        defaults |= _parameters(sensors.DataflowSensor.__init__)
    return _rows(defaults, [*task.__mro__, *task.arguments_class.__mro__, *OperatorArguments.__mro__])


def _task(task, shared):
    rows = _rows_of(task)
    own = {name: row for name, row in rows.items() if row != shared.get(name)}
    others = " ".join(name for name in rows if name not in own)
    rest = f"{_table(own)}\n" * bool(own) + f"It takes these [shared arguments](#shared-arguments): `{others}`.\n"
    module = "sensors" if issubclass(task, sensors.DataflowSensor) else "operators"
    return _section(task.__name__, f"dataflow_provider.{module}", task.__doc__, rest)


def _plain_class(kind):
    return _section(kind.__name__, kind.__module__, kind.__doc__, _table(_rows(_parameters(kind.__init__), [kind])))


def _events():
    table = _table(_rows(defaults_of(EventArguments.fields), EventArguments.__mro__))
    return "\n".join(
        _section(each.__name__, events.__name__, each.__doc__, rest)
        for each, rest in (
            (events.DataflowJobEventTrigger, table),
            (events.jobs_for_this_run, "Its one argument is the `Asset`.\n"),
        )
    )


def _drop_in(kind):
    defaults = required_first(
        defaults_of(kind.own_fields) if hasattr(kind, "own_fields") else _parameters(kind.__init__)
    )
    arguments = "".join(f"    {name}{'' if default is REQUIRED else f'={default!r}'},\n" for name, default in defaults)
    signature = f"```text\n{kind.__name__}(\n    *,\n{arguments})\n```\n"
    return f"### `drop_in.{kind.__name__}`\n\n{inspect.cleandoc(kind.__doc__)}\n\n{signature}"


def _section(name, module, docstring, rest):
    return f"## {name}\n\nIn `{module}`. {inspect.cleandoc(docstring).split(':param')[0].strip()}\n\n{rest}"


def meanings(owners):
    """Each argument's meaning, from the first of these classes whose docstring describes it."""
    texts = {}
    for owner in reversed(owners):
        if owner.__module__.startswith("dataflow_provider"):
            _, *rest = re.split(
                r"^:param (\w+):", inspect.cleandoc(vars(owner).get("__doc__") or ""), flags=re.MULTILINE
            )
            texts |= {name: " ".join(text.split()) for name, text in zip(rest[::2], rest[1::2], strict=True)}
    return texts


def _rows(defaults, owners):
    texts = meanings(owners)
    if missing := defaults.keys() - texts.keys():
        raise ValueError(f"No docstring of {owners[0].__name__} describes {min(missing)}.")
    return {name: f"| `{name}` | {_shown(default)} | {texts[name]} |\n" for name, default in required_first(defaults)}


def _table(rows):
    return "| Argument | Default | Meaning |\n|---|---|---|\n" + "".join(rows.values())


def _shown(default):
    if isinstance(default, timedelta):
        return f"`{default.total_seconds():g}`"
    return "required" if default is REQUIRED else f"`{default!r}`"


def required_first(defaults):
    """And last, those that every task has."""
    common = OperatorArguments.fields | TaskArguments.fields
    return sorted(
        defaults.items(),
        key=lambda item: (item[1] is not REQUIRED, item[0] in common, item[0] in ConnectionArguments.fields),
    )


def defaults_of(fields):
    return {name: field.default for name, field in fields.items() if field.is_public}


def _parameters(function):
    parameters = inspect.signature(function).parameters
    return {name: each.default for name, each in parameters.items() if name not in ("self", "kwargs")}


def signature_of(method):
    """As it is called: without `self` and the annotations."""
    _, *parameters = inspect.signature(method).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def arguments_of(method):
    """The arguments class of a hook method's operation, or None."""
    return next((getattr(hooks, name) for name in method.__code__.co_names if name.endswith("Arguments")), None)


def _methods(tasks):
    lines = ["| Method | Does | `**more` is the other arguments of |", "|---|---|---|"]
    for name, method in vars(DataflowHook).items():
        # `new_run` is for the operators.
        if inspect.isfunction(method) and not name.startswith("_") and name != "new_run":
            task = next((task.__name__ for task in tasks if task.arguments_class is arguments_of(method)), "")
            link = task and f"[`{task}`](#{task.lower()})"
            lines.append(f"| `{name}{signature_of(method)}` | {' '.join(method.__doc__.split())} | {link} |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    argparse.ArgumentParser(prog="make docs", description=__doc__).parse_args()
    PAGE.write_text(page())
