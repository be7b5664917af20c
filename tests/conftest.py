import os
from pathlib import Path

import pytest
from hypothesis import settings


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a slow fixture stay in one process."""
    whole_run = {item.path for item in items if "finished" in item.fixturenames}
    for item in items:
        group = (
            "finished" if item.path in whole_run else f"{item.path.parent.name}-{item.path.stem}"
        )
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session")
def reference():
    """The folder of reference files (geant4/, straxen/, limits/, calorimeter/)."""
    if "ACNN_RAY_REFERENCE" not in os.environ:
        pytest.skip("ACNN_RAY_REFERENCE does not name the folder of reference files")
    return Path(os.environ["ACNN_RAY_REFERENCE"]).resolve()


settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
