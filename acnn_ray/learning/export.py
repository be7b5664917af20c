"""A trained network as ONNX."""

import logging
import warnings

import torch
from torch import nn

from acnn_ray.core.errors import InputError
from acnn_ray.learning.networks import Classifier


def to_onnx(network: Classifier, columns: int, metadata: dict[str, str]) -> bytes:
    """A graph from `inputs` (events, columns) to `score` (events)."""
    try:
        import onnx
        import onnxscript  # noqa: F401
    except ImportError:
        raise InputError("Export needs the `onnx` extra: pip install '.[onnx]'") from None
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            nn.Sequential(network, nn.Sigmoid()).eval(),
            (torch.rand(3, columns),),
            input_names=["inputs"],
            output_names=["score"],
            dynamic_shapes=({0: torch.export.Dim("events")},),
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter notes the source lines of each node, with this machine's paths.
    for node in model.graph.node:
        del node.metadata_props[:]
    onnx.helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString())
