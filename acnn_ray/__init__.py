"""From detector waveforms to a classifier, a validated cut and a half-life sensitivity."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"
