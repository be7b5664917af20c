import os
from pathlib import Path

import pytest
from hypothesis import settings


@pytest.fixture(scope="session")
def reference():
    """The folder of reference files (geant4/, straxen/, limits/, calorimeter/)."""
    if "ACNN_RAY_REFERENCE" not in os.environ:
        pytest.skip("ACNN_RAY_REFERENCE does not name the folder of reference files")
    return Path(os.environ["ACNN_RAY_REFERENCE"]).resolve()


settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")
