import pytest

from tests.export.stand_in import StandIn


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    return StandIn(tmp_path_factory.mktemp("models")).install(monkeypatch)
