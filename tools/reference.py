"""Write docs/reference.md from the docstrings and signatures: `make docs`."""

import inspect
import re
from pathlib import Path

from dataflow_provider import operators, sensors
from dataflow_provider.hooks import DataflowHook
from dataflow_provider.notifications import DataflowFailureNotifier

PAGE = Path(__file__).parents[1] / "docs" / "reference.md"


def page():
    tasks = [getattr(module, name) for module in (operators, sensors) for name in module.__all__]
    shared = list(dict.fromkeys(base for task in tasks for base in _documented_bases(task)))
    sections = [_section(kind, "##") for kind in (*tasks, DataflowFailureNotifier, DataflowHook)]
    return "\n".join(
        [
            "# Reference\n\n`make docs` writes this page from the docstrings. Every task argument is templated.\n",
            *sections,
            _methods(DataflowHook),
            "## Shared arguments\n",
            *(_section(base, "###") for base in shared),
        ]
    )


def arguments(kind):
    """The class's own arguments, and the text that its docstring has for each."""
    _, *rest = re.split(r"^:param (\w+):", inspect.cleandoc(vars(kind)["__doc__"]), flags=re.MULTILINE)
    texts = {name: " ".join(text.split()) for name, text in zip(rest[::2], rest[1::2], strict=True)}
    own = inspect.signature(kind.__init__).parameters.values() if "__init__" in vars(kind) else []
    return [(each, texts.get(each.name)) for each in own if each.name not in ("self", "kwargs")]


def _documented_bases(kind):
    ours = [base for base in reversed(kind.__mro__[1:]) if base.__module__.startswith("dataflow_provider")]
    return [base for base in ours if ":param" in (vars(base)["__doc__"] or "")]


def _section(kind, level):
    lines = [f"{level} {kind.__name__}\n", inspect.cleandoc(vars(kind)["__doc__"]).split(":param")[0].strip() + "\n"]
    if rows := arguments(kind):
        lines += ["| Argument | Default | Meaning |", "|---|---|---|"]
        for argument, text in rows:
            if text is None:
                raise ValueError(f"The docstring of {kind.__name__} does not describe {argument.name}.")
            default = "required" if argument.default is argument.empty else f"`{argument.default!r}`"
            lines.append(f"| `{argument.name}` | {default} | {text} |")
        lines.append("")
    if level == "##" and (bases := _documented_bases(kind)):
        links = ", ".join(f"[{base.__name__}](#{base.__name__.lower()})" for base in reversed(bases))
        lines.append(f"It also takes the arguments of {links}.\n")
    return "\n".join(lines)


def _methods(kind):
    lines = ["| Method | Does |", "|---|---|"]
    for name, method in vars(kind).items():
        if inspect.isfunction(method) and not name.startswith("_"):
            own = list(inspect.signature(method).parameters.values())[1:]
            names = ", ".join("..." if each.kind is each.VAR_KEYWORD else each.name for each in own)
            lines.append(f"| `{name}({names})` | {' '.join(method.__doc__.split())} |")
    return "\n".join([*lines, ""])


if __name__ == "__main__":
    PAGE.write_text(page())
