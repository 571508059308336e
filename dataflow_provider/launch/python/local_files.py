"""Find the files that a Python pipeline is made of, without running it, and pack its modules for the workers."""

import ast
import io
import posixpath
import re
import sys
import zipfile
from collections.abc import Iterator

from dataflow_provider.core.record import Json
from dataflow_provider.core.values import several
from dataflow_provider.launch.files import Folder

# Beam's options that name local files.
FILE_OPTIONS = ("setup_file", "requirements_file", "extra_package", "extra_packages")
WHEEL = "pipeline_modules-0-py3-none-any.whl"
_FILE_NAME = re.compile(r"\.?/?((\w[\w.-]*/)*\w[\w.-]*\.[a-z]\w{0,7})")


def read_sources(folder: Folder, pipeline_options: Json) -> list[str]:
    """Read into `folder.files` all that the main file draws on. Returns the names of its sibling modules' files.

    That is each module or package beside it that it imports, also through another, and each file that an option
    or a string in its code names. A setup.py stands for its whole folder.
    """
    modules: list[str] = []
    to_parse, looked_for = [folder.main], {"apache_beam", *sys.stdlib_module_names}
    for paths in file_options(pipeline_options).values():
        for path in paths:
            _read_named(folder, name_in(folder, path))
    while to_parse:
        for name, is_import in _references(folder.read(to_parse.pop())):
            if name in looked_for:
                continue
            looked_for.add(name)
            if is_import:
                found = folder.names_at(f"{name}.py") or folder.names_at(name)
                if code := [each for each in found if each.endswith(".py")]:
                    modules += found
                    to_parse += code
            elif folder.names_at(name) == [name]:
                _read_named(folder, name)
    for name in modules:
        folder.read(name)
    return modules


def _read_named(folder: Folder, name: str) -> None:
    folder.read(name)
    for each in folder.names_at(posixpath.dirname(name)) if posixpath.basename(name) == "setup.py" else ():
        folder.read(each)


def file_options(pipeline_options: Json) -> dict[str, list[str]]:
    """The options that name files, with their paths."""
    return {name: several(str)(value) for name, value in pipeline_options.items() if name in FILE_OPTIONS}


def name_in(folder: Folder, path: str) -> str:
    """A path from an option, as a name within the folder if it is there."""
    path = folder.path_of(path)
    return path.removeprefix(f"{folder.path}/")


def _references(code: bytes) -> Iterator[tuple[str, bool]]:
    """Each top-level module that the code imports, with True, and each text that could name a file, with False."""
    try:
        nodes = list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError):
        # It may be for a newer Python than the worker's. If it is wrong, the file's own interpreter says so.
        imported = re.findall(rb"^\s*(?:from|import)\s+(\w+)", code, re.MULTILINE)
        yield from ((name.decode(), True) for name in imported)
        return
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from ((alias.name.partition(".")[0], True) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0], True
        elif found := _FILE_NAME.fullmatch("/".join(_path_parts(node))[:200]):
            yield posixpath.normpath(found[1]), False


def _path_parts(node: ast.AST) -> list[str]:
    """The text of a literal, or the texts in `os.path.join(HERE, "sql", "q.sql")` or `HERE / "sql" / "q.sql"`."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
        return _path_parts(node.left) + _path_parts(node.right)
    literals = node.args if isinstance(node, ast.Call) else [node]
    return [each.value for each in literals if isinstance(each, ast.Constant) and isinstance(each.value, str)]


def wheel_of(files: dict[str, bytes]) -> bytes:
    """A package that installs these files. Beam sends only the pipeline's graph, which refers to modules by name."""
    info = "pipeline_modules-0.dist-info"
    files = files | {
        f"{info}/METADATA": b"Metadata-Version: 2.1\nName: pipeline-modules\nVersion: 0\n",
        f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: airflow\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = "".join(f'"{name}",,\n' for name in (*files, f"{info}/RECORD"))
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, content in (files | {f"{info}/RECORD": record.encode()}).items():
            wheel.writestr(name, content)
    return packed.getvalue()
