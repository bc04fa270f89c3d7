import shutil

import pytest

from tests.faults.mining import tables, undisturbed


@pytest.fixture(scope="session")
def reference(tmp_path_factory):
    return undisturbed(tmp_path_factory.getbasetemp() / "undisturbed")


@pytest.fixture(scope="session")
def clip(reference):
    return reference[0]


@pytest.fixture(scope="session")
def expected(reference):
    return tables(reference[1])


@pytest.fixture
def mined(reference, tmp_path):
    """A copy of the undisturbed run."""
    return shutil.copytree(reference[1], tmp_path / "mined")
