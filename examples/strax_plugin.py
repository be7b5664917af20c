"""Scoring inside strax, with the ONNX export. Neither torch nor Ray is imported.

acnn-ray export MODEL --out acnn.onnx

st.register(EventAcnn)
st.set_config({"acnn_model": "MODEL", "acnn_onnx": "acnn.onnx"})
st.get_array(run_id, "event_acnn")
"""

import json

import numpy as np
import onnxruntime
import strax

import acnn_ray


class EventAcnn(strax.Plugin):
    __version__ = "1.0.0"
    depends_on = ("event_basics", "event_waveform")
    provides = "event_acnn"
    dtype = [  # noqa: RUF012
        *strax.time_fields,
        (("A-CNN score; NaN without a usable S2", "acnn_score"), np.float32),
        (("Whether the score reaches the model's threshold", "cut_acnn"), bool),
    ]

    acnn_model = strax.Config(help="The model folder, for its preprocessing and threshold")
    acnn_onnx = strax.Config(help="The export of that model")

    def setup(self):
        self.model = acnn_ray.load_model(self.acnn_model)
        self.session = onnxruntime.InferenceSession(self.acnn_onnx)
        if json.loads(self.session.get_modelmeta().custom_metadata_map["model"]) != self.model.hash:
            raise ValueError(f"{self.acnn_onnx} is not the export of {self.acnn_model}")

    def compute(self, events):
        inputs = self.model.inputs(events)
        usable = np.isfinite(inputs[:, 0])
        scores = np.full(len(events), np.nan, np.float32)
        if usable.any():
            scores[usable] = self.session.run(None, {"inputs": inputs[usable]})[0]
        times = {"time": events["time"], "endtime": strax.endtime(events)}
        return times | {"acnn_score": scores, "cut_acnn": scores >= self.model.threshold}
