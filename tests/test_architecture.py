"""Imports go one way. docs/architecture.md draws the same layers."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "dataflow_provider"

# Lowest first. A module may import its own layer and those before it.
LAYERS = [
    {"__init__", "__version__", "provider_info"},
    {"core"},
    {"client"},
    {"flows"},
    {"_compat"},
    {"connections", "google_connections", "host", "links", "rendering", "sessions", "upstream"},
    {"hooks", "triggers", "postmortem"},
    {"operators", "notifications", "checkup"},
    {"sensors"},
    {"emulator"},
    {"demo", "testing", "cli"},
]
RANK = {part: rank for rank, layer in enumerate(LAYERS) for part in layer}
MODULES = sorted(path.relative_to(PACKAGE) for path in PACKAGE.rglob("*.py"))


def imports_of(module):
    for node in ast.walk(ast.parse((PACKAGE / module).read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "Imports are absolute."
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(module):
    return module.parts[0].removesuffix(".py")


def our_parts(module):
    return {name.split(".")[1] for name in imports_of(module) if name.startswith("dataflow_provider.")}


def test_no_module_imports_a_higher_layer():
    upward = [
        (str(module), part) for module in MODULES for part in our_parts(module) if RANK[part] > RANK[part_of(module)]
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("part", "forbidden"),
    [
        ("core", ("airflow", "httpx", "asyncio", "google")),
        ("client", ("airflow",)),
        ("flows", ("airflow", "httpx")),
        ("emulator", ("airflow",)),
    ],
)
def test_a_layer_knows_nothing_of(part, forbidden):
    names = [name for module in MODULES if part_of(module) == part for name in imports_of(module)]
    assert names and [name for name in names if name.startswith(forbidden)] == []


def test_the_emulator_shares_nothing_with_the_client():
    assert {part for module in MODULES if part_of(module) == "emulator" for part in our_parts(module)} == {"emulator"}


def test_only_compat_imports_what_differs_between_airflow_versions():
    everywhere = ("airflow.providers.common.compat.", "airflow.providers.google.", "airflow.triggers.base.")
    assert [
        (str(module), name)
        for module in MODULES
        for name in imports_of(module)
        if name.startswith("airflow") and not name.startswith(everywhere) and part_of(module) != "_compat"
    ] == []
