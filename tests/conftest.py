import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public test data. Tests that need it skip without it."""
    if "TRACKMINE_DATA" not in os.environ:
        pytest.skip("TRACKMINE_DATA is not set")
    return Path(os.environ["TRACKMINE_DATA"]).resolve()
