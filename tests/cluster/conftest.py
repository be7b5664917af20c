import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def tools():
    """scripts/lab.py: machines in namespaces, which reach each other and nothing else."""
    module = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/lab.py")))
    if not module.available():
        pytest.skip("machines in namespaces need Linux, root and iproute2")
    return module


@pytest.fixture(scope="module")
def lab(tools):
    with tools.new_lab() as made:
        yield made


@pytest.fixture(scope="session")
def small():
    """A study that trains in seconds."""
    return """
extends: quick
samples: [{source: electron, events: 3000}, {source: gamma, events: 3000}]
train: {epochs: 3, batch_size: 64, workers: 2}
"""
