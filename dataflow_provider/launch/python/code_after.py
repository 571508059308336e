"""Find the code that would run after a pipeline. `harmless.py` tells whether it is work.

When the pipeline is about to run, each frame on the stack stands in some statement. What follows is the rest of that
statement, of each block around it, and of each `try`, `with` and loop that it is in. That code is read and never run,
so a branch counts whether or not it would be taken. Like `wrapper.py`, this runs in the user's interpreter.
"""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
import re
import runpy
import sys
import sysconfig
import threading
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any

# Frames of these packages only call the user's function. Any other installed package is read like the user's code.
_CALLERS = {"apache_beam", "absl", "click", "typer", "fire", "hydra"}
# Leaving these does nothing that a job could depend on.
_HARMLESS_CONTEXTS = ("TemporaryDirectory", "NamedTemporaryFile", "suppress", "nullcontext", "catch_warnings")

# By its path, as the provider is not installed here.
_harmless = runpy.run_path(str(Path(__file__).with_name("harmless.py")))
_Value, _header, _dotted = _harmless["Value"], _harmless["header"], _harmless["dotted"]


def check_stack(frame: FrameType | None) -> tuple[list[str], bool]:
    """Each line after the pipeline that is not harmless, and whether any code follows at all."""
    if threading.current_thread() is not threading.main_thread():
        return [f"{calling_line()} is in a thread, so the rest of the file"], True
    problems: list[str] = []
    has_code, callee, returned = False, "", _Value.DATA
    while frame:
        if _is_read(file := frame.f_code.co_filename):
            reader = _harmless["Harmless"]({**frame.f_globals, **frame.f_locals}, _is_read)
            path = _statements_around(_harmless["tree_of"](file), frame.f_lineno)
            problems += (_quoted(file, node.lineno) for node in _work_after(reader, path, callee, returned))
            has_code |= reader.has_read
            returned = _Value.SUCCESS if reader.returns_success else _Value.DATA
        callee = frame.f_code.co_name
        frame = frame.f_back
    return problems, has_code


def calling_line() -> str:
    """The innermost line of the user's on the stack."""
    frames = (each for each in inspect.stack() if _is_read(each.filename))
    return next((_quoted(each.filename, each.lineno) for each in frames), "The file")


def is_users(file: str, folder: str) -> bool:
    return Path(folder) in Path(file).parents and "site-packages" not in file


def modules_from_elsewhere(folder: str) -> list[str]:
    """The imported modules that are neither installed nor in this folder, such as those on PYTHONPATH."""
    files = {
        name: str(vars(module).get("__file__"))
        for name, module in sys.modules.copy().items()
        if inspect.ismodule(module)
    }
    loose = (
        name
        for name, file in files.items()
        if "-packages" not in file and _is_read(file) and not is_users(file, folder)
    )
    return sorted({name.partition(".")[0] for name in loose} - {"sitecustomize"})


def _is_read(file: str) -> bool:
    path = Path(file)
    if not path.is_file() or path.parent == Path(__file__).parent:
        return False
    if installed := [at for at, part in enumerate(path.parts) if part in ("site-packages", "dist-packages")]:
        return path.parts[installed[-1] + 1] not in _CALLERS
    return Path(sysconfig.get_path("stdlib")) not in path.parents


def _quoted(file: str, line: int) -> str:
    return f"Line {line} of {Path(file).name}, `{linecache.getline(file, line).strip()[:100]}`,"


def _work_after(reader: Any, path: list[Any], callee: str, returned: Any) -> Iterator[Any]:
    """The work that follows in one frame. The last statement of `path` is calling `callee`, which gives `returned`."""
    blocks = [at for at, node in enumerate(path, 1) if isinstance(node, ast.With)]
    if callee == "__exit__" and blocks:
        # Before Python 3.10, the frame's line is the last of the block.
        path = path[: blocks[-1]]
        contexts = list(_contexts_with_work(path[-1]))
        # One of them is the pipeline, unless that is among the unknown contents of an ExitStack.
        yield from contexts[0 if "ExitStack" in ast.unparse(path[-1].items[0]) else 1 :]
    else:
        yield from _rest_of(reader, path[-1], callee, returned)
    for parent, child in zip(path[-2::-1], path[:0:-1]):  # noqa: B905 (this may run on Python 3.9)
        yield from _rest_of_parent(reader, parent, child)
        if isinstance(parent, (ast.FunctionDef, ast.AsyncFunctionDef)):
            return


def _rest_of(reader: Any, statement: Any, callee: str, returned: Any) -> Iterator[Any]:
    """The work that is left of a statement whose call of `callee` is under way."""
    nodes = list(_header(statement))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    under_way = next((call for call in calls if callee in _frame_names(call, reader.value_of(call.func))), None)
    # Its arguments have been worked out already.
    past = list(ast.walk(under_way)) if under_way else []
    repeats = any(isinstance(node, ast.comprehension) and node not in past for node in nodes)
    # With no such call, something like `map` is making it.
    if under_way is None or repeats or isinstance(statement, ast.While):
        yield statement
    else:
        reader.past = dict.fromkeys(past, _Value.UNKNOWN) | {under_way: returned}
        yield from reader.work_in_statement(statement)


def _frame_names(call: ast.Call, function: Any) -> tuple[str, ...]:
    """The names that the frame of this call could have. A decorator gives it another than the function's."""
    written = _dotted(call.func).rpartition(".")[2]
    function = function.func if isinstance(function, functools.partial) else function
    if inspect.isfunction(function) or inspect.ismethod(function):
        return written, function.__code__.co_name
    if isinstance(function, type):
        return () if function.__module__ == "builtins" else ("__init__",)
    return () if inspect.isbuiltin(function) else (written, "__call__")


def _rest_of_parent(reader: Any, parent: Any, child: Any) -> Iterator[Any]:
    block = next(block for block in _blocks(parent) if child in block)
    if not isinstance(child, (ast.Return, ast.Raise)):
        yield from reader.work_in(block[block.index(child) + 1 :])
    if isinstance(parent, (ast.For, ast.While)) and block is parent.body:
        yield parent
    elif isinstance(parent, ast.With):
        yield from _contexts_with_work(parent)
    elif hasattr(parent, "finalbody") and block is not parent.finalbody:
        if block is parent.body:
            yield from reader.work_in_handlers(parent)
            yield from reader.work_in(parent.orelse)
        yield from reader.work_in(parent.finalbody)


def _contexts_with_work(statement: ast.With) -> Iterator[ast.expr]:
    for context in (item.context_expr for item in statement.items):
        name = _dotted(getattr(context, "func", context))
        given = [*getattr(context, "args", [])[1:], *(each.value for each in getattr(context, "keywords", []))]
        # Closing a file that was opened for writing is what writes it.
        is_read = name == "open" and not any(re.fullmatch(r"'[bt]?[wax].?.?'", ast.unparse(each)) for each in given)
        if not is_read and name.rpartition(".")[2] not in _HARMLESS_CONTEXTS:
            yield context


def _blocks(statement: Any) -> list[list[Any]]:
    own = [getattr(statement, name, []) for name in ("body", "orelse", "finalbody")]
    return own + [each.body for each in (*getattr(statement, "cases", ()), *getattr(statement, "handlers", ()))]


def _statements_around(tree: ast.AST, line: int) -> list[Any]:
    """The module, and each statement that holds the line, the outermost first."""
    path: list[Any] = [tree]
    while True:
        inner = (each for block in _blocks(path[-1]) for each in block)
        if not (found := [each for each in inner if each.lineno <= line <= each.end_lineno]):
            return path
        path.append(found[0])
