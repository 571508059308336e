from unittest import mock

import pytest
from airflow.providers.common.compat.sdk import Variable


class Variables(dict):
    """Airflow's Variables. While it is down, it answers "not found"."""

    failing_reads = 0

    def read(self, key, *default):
        found = {} if self.failing_reads else self
        self.failing_reads = max(self.failing_reads - 1, 0)
        return found.get(key, *default) if default else found[key]

    def write(self, key, value, **_):
        self[key] = value


@pytest.fixture
def variables():
    stored = Variables()
    with mock.patch.multiple(Variable, get=stored.read, set=stored.write, delete=stored.pop):
        yield stored
