"""Runs an exported model with OpenVINO."""

import threading

import numpy as np
import openvino as ov

from defense.features.pixels import Floats, Pixels, to_levels


class OpenVinoEngine:
    """Compiles the model twice, and selects a version for each request by the current load.

    One stream per core maximizes throughput, and batching does not improve on it. With at most
    `thread_count // 4` requests in flight, a single stream on all cores minimizes latency.
    """

    name = "OpenVINO"

    def __init__(self, model: ov.Model, thread_count: int) -> None:
        config = {
            "INFERENCE_NUM_THREADS": thread_count,
            # By default, OpenVINO computes in bfloat16 or float16 if the CPU supports them.
            "INFERENCE_PRECISION_HINT": "f32",
            "ENABLE_CPU_PINNING": False,
        }
        core = ov.Core()
        self._latency_model = core.compile_model(model, "CPU", {**config, "NUM_STREAMS": 1})
        self._throughput_model = self._latency_model
        if thread_count > 1:
            stream_config = {"NUM_STREAMS": thread_count, "ENABLE_HYPER_THREADING": True}
            self._throughput_model = core.compile_model(model, "CPU", config | stream_config)
        # OpenVINO's own worker threads idle between requests unless another one is queued.
        self.extra_thread_count = (thread_count + 1) // 2
        self._max_in_flight_for_latency = max(1, thread_count // 4)
        self._thread_local = threading.local()

    def compute_outputs(self, image: Pixels, in_flight_count: int = 1) -> Floats:
        if not hasattr(self._thread_local, "requests"):
            models = (self._latency_model, self._throughput_model)
            self._thread_local.requests = [model.create_infer_request() for model in models]
        request = self._thread_local.requests[in_flight_count > self._max_in_flight_for_latency]
        return np.ravel(request.infer(to_levels(image)[None], share_inputs=True)[0])
