import pytest

from tests.emulator.support import Api


@pytest.fixture
def api(dataflow):
    with Api(dataflow) as client:
        yield client
