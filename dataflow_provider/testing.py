"""A pytest fixture for testing DAGs offline. Enable it in ``conftest.py``::

pytest_plugins = ["dataflow_provider.testing"]
"""

from collections.abc import Iterator

import pytest

from dataflow_provider.emulator import Emulator


@pytest.fixture
def dataflow(tmp_path_factory: pytest.TempPathFactory, monkeypatch: pytest.MonkeyPatch) -> Iterator[Emulator]:
    """A new emulator, with the connection ``dataflow_default`` pointing at it."""
    with Emulator(root=tmp_path_factory.mktemp("gs")) as emulator:
        monkeypatch.setenv("AIRFLOW_CONN_DATAFLOW_DEFAULT", emulator.connection())
        yield emulator
