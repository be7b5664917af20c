"""`config`: a study, checked and resolved."""

from collections.abc import Sequence
from typing import Any

from acnn_ray.study import StudyArgument, load_study


def config(study: StudyArgument, *, overrides: Sequence[str] = ()) -> dict[str, Any]:
    """Every setting of the study, as JSON values."""
    return load_study(study, overrides).model_dump(mode="json")
