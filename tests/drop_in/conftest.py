import pytest

from tests.support.google_provider import google_classes


@pytest.fixture
def google(dataflow, monkeypatch, tmp_path):
    return google_classes(dataflow, monkeypatch, tmp_path)
