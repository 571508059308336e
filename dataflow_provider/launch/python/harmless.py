"""Tell whether a block of code only waits, logs and prints, by reading it. Whatever is not recognised is work.

A name stands for the object that it has in the running file. One that the block itself binds stands for a `Value`.
Like `wrapper.py`, this runs in the user's interpreter.
"""

from __future__ import annotations

import ast
import builtins
import datetime
import functools
import inspect
import logging
import os
import sys
from collections.abc import Callable, Iterator
from enum import Enum, auto
from pathlib import Path
from typing import Any


class Value(Enum):
    UNKNOWN = auto()
    # A pipeline's result, or a text, number or collection that harmless code has made.
    DATA = auto()
    METRICS = auto()
    JOB_STATE = auto()
    # An exit status that means success, if the job succeeds.
    SUCCESS = auto()


_BUILTINS = """abs all any bool dict divmod enumerate filter float format getattr hasattr int isinstance iter len list
    map max min next range repr reversed round set sorted str sum tuple type zip"""
_FUNCTIONS = {
    *(f"builtins.{name}" for name in _BUILTINS.split()),
    *("json.dumps", "pprint.pformat", "traceback.print_exc", "traceback.format_exc", "_warnings.warn", "os.getenv"),
    *(f"posixpath.{name}" for name in ("join", "basename", "dirname", "abspath", "splitext")),
}
_PRINTS = {"builtins.print", "pprint.pprint", "click.utils.echo", "click.termui.secho", "rich.print"}
_MODULES = ("logging", "absl.logging", "loguru", "structlog", "time", "datetime", "math", "apache_beam.metrics")
_PLAIN_TYPES = (str, dict, list, set, tuple, int, float, datetime.date, datetime.timedelta)
_METHODS_OF_DATA = """job_id is_in_terminal_state all_metrics with_name with_names with_namespace with_namespaces
    with_step with_steps get items keys values append setdefault format join split strip upper lower startswith
    endswith total_seconds isoformat strftime""".split()  # noqa: SIM905
_EXITS = ("sys.exit", "exit", "quit", "SystemExit")


class Harmless:
    """Reads blocks in their order. `work_in` and its helpers yield each node that is not harmless.

    :param names: What the code's names stand for.
    :param is_readable: Whether a function in this file is read in turn, as opposed to being a library's.
    """

    def __init__(
        self, names: dict[str, Any], is_readable: Callable[[str], bool], reading: frozenset[Any] = frozenset()
    ) -> None:
        self._names, self._is_readable, self._reading = vars(builtins) | names, is_readable, reading
        self.has_read = False
        # Whether each `return` so far would be a good exit status.
        self.returns_success = True
        # Calls that have been made already, or are under way, with what they give.
        self.past: dict[ast.AST, Any] = {}

    def work_in(self, block: list[Any], *, has_job_failed: bool = False) -> Iterator[ast.AST]:
        """A block that is reached only if the job has failed may fail the file, as the task does the same."""
        for statement in block:
            if isinstance(statement, (ast.Import, ast.ImportFrom)):
                yield from self._import(statement)
            elif not isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
                self.has_read = True
                yield from self.work_in_statement(statement, has_job_failed=has_job_failed)

    def work_in_statement(self, statement: Any, *, has_job_failed: bool = False) -> Iterator[ast.AST]:
        nodes = list(header(statement))
        for node in nodes:
            if isinstance(node, ast.comprehension):
                self._bind(node.target, self._item_of(node.iter))
        raised = getattr(statement, "exc", None)
        for node in nodes:
            if node not in self.past and node is not raised and self._is_work(node):
                yield node if hasattr(node, "lineno") else statement
        if not has_job_failed and self._can_fail(statement):
            yield statement
        self._bind_targets(statement)

        if_done = self._truth_if_done(statement.test) if isinstance(statement, ast.If) else None
        yield from self.work_in(getattr(statement, "body", []), has_job_failed=has_job_failed or if_done is False)
        yield from self.work_in(getattr(statement, "orelse", []), has_job_failed=has_job_failed or if_done is True)
        yield from self.work_in_handlers(statement)
        for block in getattr(statement, "finalbody", []), *(case.body for case in getattr(statement, "cases", ())):
            yield from self.work_in(block, has_job_failed=has_job_failed)

    def work_in_handlers(self, statement: Any) -> Iterator[ast.AST]:
        for handler in getattr(statement, "handlers", ()):
            # Nobody is there to press Ctrl-C.
            if dotted(handler.type) != "KeyboardInterrupt":
                yield from self.work_in(handler.body, has_job_failed=True)

    def value_of(self, node: Any) -> Any:
        """What an expression stands for. Nothing is run to find out, not even a property."""
        if node in self.past:
            return self.past[node]
        if (name := dotted(node)) in self._names:
            return self._names[name]
        if isinstance(node, ast.Attribute):
            return self._attribute(self.value_of(node.value), node.attr)
        if isinstance(node, ast.Subscript):
            return self._item_of(node.value)
        if isinstance(node, ast.Call):
            if self.value_of(node.func) is logging.getLogger:
                return logging.root
            made = {"metrics": Value.METRICS, "wait_until_finish": Value.JOB_STATE}
            return made.get(getattr(node.func, "attr", ""), Value.DATA)
        is_a_choice = isinstance(node, (ast.Name, ast.IfExp, ast.BoolOp, ast.NamedExpr))
        return Value.UNKNOWN if is_a_choice else Value.DATA

    def _attribute(self, owner: Any, name: str) -> Any:
        if owner is Value.DATA:
            return Value.JOB_STATE if name == "state" else Value.DATA
        found = Value.UNKNOWN if isinstance(owner, Value) else inspect.getattr_static(owner, name, Value.UNKNOWN)
        is_method = inspect.isroutine(found) or isinstance(found, (classmethod, staticmethod))
        return getattr(owner, name) if is_method else found

    def _item_of(self, collection: Any) -> Value:
        return Value.DATA if self.value_of(collection) is Value.DATA else Value.UNKNOWN

    def _bind(self, target: Any, value: Any) -> None:
        if isinstance(target, (ast.Tuple, ast.List)):
            for each in target.elts:
                self._bind(each, value if value is Value.DATA else Value.UNKNOWN)
        elif isinstance(target, (ast.Name, ast.Attribute)):
            self._names[dotted(target)] = value

    def _bind_targets(self, statement: Any) -> None:
        if isinstance(statement, ast.For):
            self._bind(statement.target, self._item_of(statement.iter))
        elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
            for target in getattr(statement, "targets", None) or [statement.target]:  # type: ignore[union-attr]
                self._bind(target, self.value_of(statement.value))

    def _import(self, statement: Any) -> Iterator[ast.AST]:
        """Importing a module for the first time runs it."""
        for alias in statement.names:
            module = getattr(statement, "module", None) or alias.name
            if module == "pprint" or module.startswith("apache_beam."):
                __import__(module)
            if module not in sys.modules:
                yield statement
            elif isinstance(statement, ast.ImportFrom):
                self._names[alias.asname or alias.name] = getattr(sys.modules[module], alias.name, Value.UNKNOWN)
            else:
                top = module.partition(".")[0]
                self._names[alias.asname or top] = sys.modules[module if alias.asname else top]

    def _is_work(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            # As in `sorted(files, key=archive)`.
            handed_on = map(self.value_of, [*node.args, *(each.value for each in node.keywords)])
            is_handed_work = any(inspect.isroutine(each) and not self._is_harmless(each, None) for each in handed_on)
            return is_handed_work or not (dotted(node.func) in _EXITS or self._is_harmless_call(node))
        if isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            return not ((owner := self.value_of(node.value)) is Value.DATA or type(owner) in (dict, list))
        # The first two add a step to a pipeline.
        return isinstance(node, (ast.BitOr, ast.RShift, ast.Await, ast.Yield, ast.YieldFrom, ast.withitem))

    def _is_harmless_call(self, call: ast.Call) -> bool:
        if isinstance(call.func, ast.Attribute):
            owner, method = self.value_of(call.func.value), call.func.attr
            if owner is Value.DATA:
                return method in ("wait_until_finish", "metrics", *_METHODS_OF_DATA)
            if owner is Value.METRICS or owner is sys.stdout or owner is sys.stderr:
                return method in ("query", "all_metrics", "write", "flush")
            if owner is os.environ or method == "is_terminal":
                return method in ("get", "is_terminal")
        return self._is_harmless(self.value_of(call.func), call)

    def _is_harmless(self, function: Any, call: ast.Call | None) -> bool:
        owner = getattr(function, "__self__", None)
        module = str(getattr(owner if isinstance(owner, type) else function, "__module__", ""))
        name = f"{module}.{getattr(function, '__name__', '')}"
        if name in _PRINTS:
            files = [each.value for each in (call.keywords if call else ()) if each.arg in ("file", "stream")]
            return all(dotted(file) in ("sys.stdout", "sys.stderr") for file in files)
        code = function.__code__ if inspect.isfunction(function) or inspect.ismethod(function) else None
        if code and self._is_readable(code.co_filename) and not _is_within(module, _MODULES):
            return call is not None and self._is_harmless_function(function, call)
        return name in _FUNCTIONS or isinstance(owner, _PLAIN_TYPES) or _is_within(module, _MODULES)

    def _is_harmless_function(self, function: Any, call: ast.Call) -> bool:
        code = function.__code__
        nodes = ast.walk(tree_of(code.co_filename))
        found = [each for each in nodes if isinstance(each, ast.FunctionDef) and each.lineno == code.co_firstlineno]
        given = [*([function.__self__] if inspect.ismethod(function) else []), *map(self.value_of, call.args)]
        names: dict[str, Any] = dict.fromkeys([*code.co_varnames, *code.co_freevars], Value.UNKNOWN)
        names |= zip(code.co_varnames[: code.co_argcount], given)  # noqa: B905 (this may run on Python 3.9)
        names |= {each.arg: self.value_of(each.value) for each in call.keywords if each.arg}
        reader = Harmless(function.__globals__ | names, self._is_readable, self._reading | {code})
        return bool(found) and code not in self._reading and not any(reader.work_in(found[0].body))

    def _can_fail(self, statement: Any) -> bool:
        """Whether the statement can make the file fail although the job has succeeded."""
        value = getattr(statement, "exc", None) or getattr(statement, "value", None)
        if isinstance(value, ast.Call) and dotted(value.func) in _EXITS:
            return not all(map(self._is_success, value.args))
        if isinstance(statement, ast.Return) and value and not self._is_success(value):
            self.returns_success = False
            # A library such as absl exits with what `main` returns.
            choices = (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,)
            return any(isinstance(each, ast.Constant) and type(each.value) is int for each in choices)
        if isinstance(statement, ast.Assert):
            return self._truth_if_done(statement.test) is not True
        return isinstance(statement, ast.Raise)

    def _is_success(self, status: ast.expr) -> bool:
        if isinstance(status, ast.IfExp) and (truth := self._truth_if_done(status.test)) is not None:
            return self._is_success(status.body if truth else status.orelse)
        return not status.value if isinstance(status, ast.Constant) else self.value_of(status) is Value.SUCCESS

    def _truth_if_done(self, test: Any) -> bool | None:
        """What a test gives for a job that is DONE. None if that depends on something else."""
        if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
            return None if (truth := self._truth_if_done(test.operand)) is None else not truth
        if isinstance(test, ast.BoolOp):
            truths, deciding = list(map(self._truth_if_done, test.values)), isinstance(test.op, ast.Or)
            return deciding if deciding in truths else None if None in truths else not deciding
        if isinstance(test, ast.Compare) and len(test.ops) == 1 and self.value_of(test.left) is Value.JOB_STATE:
            return ("DONE" in ast.unparse(test.comparators[0])) == isinstance(test.ops[0], (ast.Eq, ast.In, ast.Is))
        return None


@functools.cache
def tree_of(file: str) -> ast.AST:
    return ast.parse(Path(file).read_bytes())


def header(statement: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a statement, without those of its blocks."""
    for child in ast.iter_child_nodes(statement):
        if not isinstance(child, (ast.stmt, ast.excepthandler)) and not hasattr(child, "pattern"):
            yield from ast.walk(child)


def dotted(node: Any) -> str:
    return f"{dotted(node.value)}.{node.attr}" if isinstance(node, ast.Attribute) else getattr(node, "id", "?")


def _is_within(module: str, packages: tuple[str, ...]) -> bool:
    return any(module == package or module.startswith(f"{package}.") for package in packages)
